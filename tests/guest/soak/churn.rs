//! Volumes come and go on every bus that hot-plugs, while udev is kept busy.
//!
//! Each volume has a size of its own, which tells the disks apart without their serials.

use super::{seeded, setting};
use crate::harness::{Bus, Disk, Guest};
use crate::support::eventually;
use std::collections::{BTreeMap, BTreeSet};

const BUSES: [Bus; 8] =
    [Bus::Virtio, Bus::Virtio, Bus::Scsi, Bus::Scsi, Bus::ScsiWholeId, Bus::ScsiAlias, Bus::Nvme, Bus::Usb];
const VOLUMES: u32 = 24;
/// The first few. Of the others, every second holds data with no signature.
const DECLARED: u32 = 3;
const USB_PORTS: usize = 2;
/// Each wave waits for the last, or a slow machine would never catch up.
const STORM: &str = "touch /run/storm; (flock 9; while [ -e /run/storm ]; do for action in change add; do
    udevadm trigger --subsystem-match=block --action=$action && echo >>/run/waves || true; udevadm settle || true; sleep 1; done; done) 9>/run/storming >/dev/null 2>&1 &";
const CALM: &str = "rm -f /run/storm; flock /run/storming udevadm settle --timeout=500";
/// Lines of a kind, a name, and a size in sectors, which is empty where the disk is gone.
const LOOK: &str = r#"cd /sys/class/block; shopt -s nullglob
    show() { size=; [ ! -e "$3/size" ] || read -r size <"$3/size"; echo "$1 $2 $size"; }
    for disk in vd[b-z] vd?? sd* nvme*; do show disk $disk $disk; done
    { find /dev/disk/openstack -type l -printf '%f %l\n' 2>/dev/null || true; } | while read -r link to; do show link $link ${to##*/}; done
    while read -r _ _ number _ path _; do case $path in /srv/*) show mount ${path#/srv/} /sys/dev/block/$number; esac; done </proc/self/mountinfo"#;

fn mebibytes(number: u32) -> u64 {
    u64::from(32 + number)
}

/// For each kind, the volume that each name leads to.
type View = BTreeMap<String, BTreeMap<String, Option<u32>>>;

fn look(guest: &mut Guest) -> Option<View> {
    let mut view: View = ["disk", "link", "mount"].map(|kind| (kind.into(), BTreeMap::new())).into();
    // It fails if a disk goes while it is being read.
    for line in Some(guest.try_sh(LOOK)).filter(|finished| finished.status == 0)?.stdout.lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        let volume = (0..VOLUMES).find(|&n| words.get(2) == Some(&&*(mebibytes(n) * 2048).to_string()));
        view.get_mut(words[0]).unwrap().insert(words[1].into(), volume);
    }
    Some(view)
}

struct Churn {
    guest: Guest,
    volumes: Vec<Disk>,
    attached: BTreeSet<u32>,
    /// Those that have been given their one file.
    signed: BTreeSet<u32>,
    last_holder: BTreeMap<String, u32>,
    reused_names: u64,
    cycles: BTreeMap<String, u64>,
}

#[test]
fn attach_and_detach_under_storms() {
    let (mut churn, mut rng, wanted) = (Churn::start(), seeded(), setting("NOVANODE_CYCLES", 24));
    let mut rounds = 0;
    while churn.cycles.values().sum::<u64>() < wanted {
        let mut numbers: Vec<u32> = (0..VOLUMES).filter(|_| rng.f64() < 0.75).collect();
        rng.shuffle(&mut numbers);
        churn.round(&numbers, &mut rng);
        rounds += 1;
        if rounds % 10 == 0 {
            churn.guest.announce(&format!("{:?}", churn.cycles));
        }
    }
    churn.round(&Vec::from_iter(churn.attached.clone()), &mut rng);
    let waves: u64 = churn.guest.sh("wc -l </run/waves").parse().unwrap();
    let Churn { guest, cycles, reused_names, signed, .. } = &churn;
    let total: u64 = cycles.values().sum();
    guest.announce(&format!(
        "{total} cycles in {rounds} rounds, {cycles:?}; {waves} waves; {reused_names} names went to another volume"
    ));
    assert!(waves > 0 && *reused_names > 0 && !signed.is_empty());
}

impl Churn {
    fn start() -> Self {
        let mut guest = Guest::new("churn");
        let volumes: Vec<Disk> = (0..VOLUMES).map(|n| Disk::volume(&guest, n, Bus::Usb).sized(mebibytes(n))).collect();
        volumes.iter().skip(DECLARED as usize).step_by(2).for_each(|disk| disk.write_at(0, b"somebody's data"));
        // The guest gets a USB controller only for a disk that is there at power-on.
        guest.disks.push(volumes[DECLARED as usize].clone());
        guest.power_on();
        guest.install_package();
        let declare = |Disk { name, id, .. }: &Disk| {
            format!("  {name}: {{id: {id}, mount: /srv/{name}, format: if-blank, wait: 0, required-by: []}}\n")
        };
        guest.configure(&format!("volumes:\n{}", volumes[..DECLARED as usize].iter().map(declare).collect::<String>()));
        guest.try_sh("novanode boot").exits(3);
        let (signed, last_holder, cycles) = Default::default();
        Self { guest, volumes, attached: [DECLARED].into(), signed, last_holder, reused_names: 0, cycles }
    }

    /// Attaches those of `numbers` that are away, and pulls the others, mounted or not.
    fn round(&mut self, numbers: &[u32], rng: &mut fastrand::Rng) {
        self.guest.sh(STORM);
        // A wave after the last plug would mend whatever that plug's own event had left wrong.
        let calm_from = rng.bool().then_some(numbers.len() * 2 / 3);
        for (at, &number) in numbers.iter().enumerate() {
            if calm_from == Some(at) {
                self.guest.sh(CALM);
            }
            let disk = &mut self.volumes[number as usize];
            if self.attached.remove(&number) {
                let writes = self.guest.count(disk, "wr_operations");
                assert!(number < DECLARED || writes == 0, "{} was written to", disk.name);
                self.guest.detach(disk);
                *self.cycles.entry(format!("{:?}", disk.bus)).or_default() += 1;
            } else {
                let has_port = self.guest.disks.iter().filter(|disk| disk.bus == Bus::Usb).count() < USB_PORTS;
                disk.bus = BUSES[rng.usize(..BUSES.len() - usize::from(!has_port))];
                self.guest.attach(disk);
                self.attached.insert(number);
            }
        }
        let mounts: BTreeMap<String, Option<u32>> =
            self.attached.range(..DECLARED).map(|&n| (self.volumes[n as usize].name.clone(), Some(n))).collect();
        self.await_view("the kernel shows the disks", |view, attached| {
            view["disk"].len() == attached.len()
                && view["disk"].values().flatten().copied().collect::<BTreeSet<_>>() == *attached
        });
        self.guest.sh(CALM);
        self.await_view("the declared volumes are mounted", |view, _| view["mount"] == mounts);
        self.guest.quiesce();
        self.guest.sh("udevadm settle");
        let view = look(&mut self.guest).unwrap();
        assert_eq!((&view["link"], &view["mount"]), (&self.expected_links(), &mounts), "{:?}", view["disk"]);
        for (name, number) in &view["disk"] {
            let earlier = self.last_holder.insert(name.clone(), number.unwrap());
            self.reused_names += u64::from(earlier.is_some() && earlier != *number);
        }
        self.check_files();
    }

    /// A mount may be late or dead for a moment, but at no look may it show another volume.
    fn await_view(&mut self, what: &str, is_done: impl Fn(&View, &BTreeSet<u32>) -> bool) {
        eventually(what, || {
            let view = look(&mut self.guest)?;
            for (name, number) in &view["mount"] {
                assert!(number.is_none_or(|number| self.volumes[number as usize].name == *name), "{view:?}");
            }
            is_done(&view, &self.attached).then_some(()).or_else(|| {
                // Each look takes the guest's only core from what it is waiting for.
                std::thread::sleep(std::time::Duration::from_secs(1));
                None
            })
        })
    }

    fn expected_links(&self) -> BTreeMap<String, Option<u32>> {
        let links = |&number: &u32| {
            let disk = &self.volumes[number as usize];
            let whole = (number < DECLARED || disk.shows_whole_id()).then_some(disk.id.as_str());
            whole.into_iter().chain([disk.short_id()]).map(move |link| (link.to_owned(), Some(number)))
        };
        self.attached.iter().flat_map(links).collect()
    }

    /// A second format would lose the file.
    fn check_files(&mut self) {
        let mut script = String::new();
        for &number in self.attached.range(..DECLARED) {
            let Disk { name, id, .. } = &self.volumes[number as usize];
            script += &match self.signed.insert(number) {
                true => format!("echo {id} >/srv/{name}/id; sync /srv/{name}{{/id,}}\n"),
                false => format!("grep -x {id} /srv/{name}/id\n"),
            };
        }
        self.guest.sh(&script);
    }
}
