//! Disks come and go on every bus that hot-plugs, while udev is kept busy, disks fail for a while, and one stalls.

use super::view::{Names, View, mebibytes};
use super::{seeded, setting};
use crate::fixtures::Status;
use crate::harness::{Bus, Disk, Fault, Guest};
use crate::layers::keys::{self, KEY_FILE};
use crate::support::eventually;
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

const BUSES: [Bus; 8] =
    [Bus::Virtio, Bus::Virtio, Bus::Scsi, Bus::Scsi, Bus::ScsiWholeId, Bus::ScsiAlias, Bus::Nvme, Bus::Usb];
const USB_PORTS: usize = 2;

/// The Cinder volumes come first, then the local disks, and then the one that stalls, which is never detached.
const VOLUMES: usize = 24;
const NEIGHBOUR: usize = VOLUMES + 3;
/// Each declared volume, with the numbers of its disks. Of the other disks, every second holds data with no signature.
const DECLARED: [(&str, &[usize]); 5] = [
    ("first", &[0]),
    ("second", &[1]),
    ("encrypted", &[2]),
    ("local", &[VOLUMES]),
    ("stripe", &[VOLUMES + 1, VOLUMES + 2]),
];

/// Each wave waits for the last, or a slow machine would never catch up.
const STORM: &str = "touch /run/storm; (flock 9; while [ -e /run/storm ]; do for action in change add; do
    udevadm trigger --subsystem-match=block --action=$action && echo >>/run/waves || true; udevadm settle || true; sleep 1; done; done) 9>/run/storming >/dev/null 2>&1 &";
const CALM: &str = "rm -f /run/storm; flock /run/storming udevadm settle --timeout=500";

/// The declared volume that a disk belongs to.
fn owner(number: usize) -> Option<&'static str> {
    DECLARED.iter().find(|(_, members)| members.contains(&number)).map(|(name, _)| *name)
}

struct Churn {
    guest: Guest,
    rng: Rng,
    disks: Vec<Disk>,
    attached: BTreeSet<usize>,
    /// The volumes that have been given their one file.
    signed: BTreeSet<&'static str>,
    last_holder: Names,
    rounds: u64,
    /// By bus.
    cycles: BTreeMap<String, u64>,
    /// How often each kind of trouble has come up.
    troubles: BTreeMap<&'static str, u64>,
}

#[test]
fn attach_and_detach_under_storms() {
    let mut churn = Churn::start();
    let wanted = setting("NOVANODE_CYCLES", 40);

    while churn.cycles.values().sum::<u64>() < wanted {
        let mut numbers: Vec<usize> = (0..NEIGHBOUR).filter(|_| churn.rng.f64() < 0.75).collect();
        churn.rng.shuffle(&mut numbers);
        churn.round(&numbers);

        if churn.rounds.is_multiple_of(5) {
            churn.announce();
        }
    }

    // All that is away comes back, so that each volume's file is looked at once more. Then all goes.
    churn.round(&Vec::from_iter((0..NEIGHBOUR).filter(|number| !churn.attached.contains(number))));
    churn.round(&Vec::from_iter(0..NEIGHBOUR));
    churn.announce();

    assert!(churn.guest.holds("test -s /run/waves"), "no wave of events was sent");
    assert_eq!(churn.signed.len(), DECLARED.len());
    assert_eq!(churn.troubles.len(), 4, "a kind of trouble never came up");
}

impl Churn {
    fn start() -> Self {
        let mut guest = Guest::new("churn");
        let disks: Vec<Disk> = (0..=NEIGHBOUR).map(|number| new_disk(&guest, number)).collect();

        // The guest gets a USB controller only for a disk that is there at power-on. A stripe's members are those that
        // are there at first.
        let attached: BTreeSet<usize> = (VOLUMES - 1..=NEIGHBOUR).collect();
        guest.disks.extend(attached.iter().map(|&number| disks[number].clone()));
        guest.power_on();
        guest.install_package();
        keys::set_up(&mut guest);
        // udev then assembles whatever it finds, as on a real node.
        guest.sh("rm /etc/udev/rules.d/64-md-raid-assembly.rules; udevadm control --reload");

        let mut config = "volumes:\n".to_owned();
        for (name, members) in DECLARED {
            let settings = match (name, &disks[members[0]].id) {
                ("local", _) => "local: {model: local}".into(),
                ("stripe", _) => "local: {model: stripe}, stripe: true".into(),
                ("encrypted", id) => format!("id: {id}, encryption: {{key-file: {KEY_FILE}}}"),
                (_, id) => format!("id: {id}"),
            };
            config +=
                &format!("  {name}: {{{settings}, mount: /srv/{name}, format: if-blank, wait: 0, required-by: []}}\n");
        }
        guest.configure(&config);
        guest.try_sh("novanode boot").exits(3);

        let (signed, last_holder, cycles, troubles) = Default::default();
        let mut churn =
            Self { guest, rng: seeded(), disks, attached, signed, last_holder, rounds: 0, cycles, troubles };
        churn.check_at_rest();
        churn
    }

    fn announce(&mut self) {
        let waves = self.guest.sh("wc -l </run/waves");
        let Self { rounds, cycles, troubles, .. } = &self;
        let total: u64 = cycles.values().sum();

        self.guest.announce(&format!("{total} cycles in {rounds} rounds, {cycles:?}; {waves} waves; {troubles:?}"));
    }

    fn count(&mut self, trouble: &'static str) {
        *self.troubles.entry(trouble).or_default() += 1;
    }

    /// Attaches those of `numbers` that are away, and pulls the others, mounted or not.
    fn round(&mut self, numbers: &[usize]) {
        self.rounds += 1;
        let pulls_the_first = numbers.contains(&0) && self.attached.contains(&0);
        if pulls_the_first && (self.rng.bool() || !self.troubles.contains_key("write errors")) {
            self.break_the_first_volume();
        }

        // A storm would only hang on the stalled disk.
        let has_a_stall = self.rounds % 4 == 3;
        if has_a_stall {
            let device = self.guest.device_of(&self.disks[NEIGHBOUR]);
            self.guest.stall(&self.disks[NEIGHBOUR], &device);
        } else {
            self.guest.sh(STORM);
        }

        // A wave after the last plug would mend whatever that plug's own event had left wrong.
        let calm_from = (self.rng.bool() && !has_a_stall).then_some(numbers.len() * 2 / 3);
        for (at, &number) in numbers.iter().enumerate() {
            if calm_from == Some(at) {
                self.guest.sh(CALM);
            }
            if self.attached.contains(&number) { self.detach(number) } else { self.attach(number) }
        }

        self.await_view("the kernel shows the disks", |view, churn| {
            view.disks.len() == churn.attached.len()
                && view.disks.values().flatten().copied().collect::<BTreeSet<_>>() == churn.attached
        });
        if !has_a_stall {
            self.guest.sh(CALM);
        }
        self.mend_the_unreadable();
        self.await_view("the declared volumes are mounted", |view, churn| churn.has_the_right_mounts(view));

        if has_a_stall {
            assert!(self.guest.is_still_stalled(), "the neighbour has answered, so this proves nothing");
            self.guest.resume_reads(&self.disks[NEIGHBOUR]);
            self.count("stalled neighbour");
        }
        self.check_at_rest();
    }

    /// Fails its writes until its filesystem gives up. The pull that follows is all the help that it gets.
    fn break_the_first_volume(&mut self) {
        self.guest.fail_writes(&self.disks[0]);
        self.guest.until(
            "sync --file-system /srv/first || true; rm -f /srv/first/probe && touch /srv/first/probe || exit 0; false",
        );
        self.guest.mend(&self.disks[0]);

        Status::of(&mut self.guest).exits(4).shows_volume("first", "broken");
        self.count("write errors");
    }

    fn attach(&mut self, number: usize) {
        let disk = &mut self.disks[number];
        if number < VOLUMES {
            let has_port = self.guest.disks.iter().filter(|disk| disk.bus == Bus::Usb).count() < USB_PORTS;
            disk.bus = BUSES[self.rng.usize(..BUSES.len() - usize::from(!has_port))];
        }

        let odds_of_errors = if owner(number).is_some() { 0.25 } else { 0.05 };
        disk.fault = (self.rng.f64() < odds_of_errors).then_some(Fault::Unreadable);
        self.guest.attach(disk);
        self.attached.insert(number);
    }

    fn detach(&mut self, number: usize) {
        let disk = &self.disks[number];
        let writes = self.guest.count(disk, "wr_operations");
        assert!(owner(number).is_some() || writes == 0, "{} was written to", disk.name);

        self.guest.detach(disk);
        self.attached.remove(&number);
        *self.cycles.entry(format!("{:?}", disk.bus)).or_default() += 1;
    }

    /// No event tells the guest of this.
    fn mend_the_unreadable(&mut self) {
        for number in 0..NEIGHBOUR {
            if self.disks[number].fault.take().is_some() {
                self.guest.mend(&self.disks[number]);
                self.count("read errors");
            }
        }
    }

    /// A mount may be late or dead for a moment, but at no look may it show another volume.
    fn await_view(&mut self, what: &str, is_done: impl Fn(&View, &Self) -> bool) {
        eventually(&format!("{what} in round {}", self.rounds), || {
            let view = View::take(&mut self.guest)?;
            for (name, number) in &view.mounts {
                assert!(number.is_none_or(|number| owner(number) == Some(name)), "{view:?}");
            }
            if is_done(&view, self) {
                return Some(());
            }

            // Each look takes the guest's only core from what it is waiting for.
            std::thread::sleep(Duration::from_secs(1));
            None
        })
    }

    /// The declared volumes that have all their disks.
    fn whole_volumes(&self) -> BTreeSet<&'static str> {
        let is_whole = |members: &[usize]| members.iter().all(|member| self.attached.contains(member));

        DECLARED.iter().filter(|(_, members)| is_whole(members)).map(|(name, _)| *name).collect()
    }

    fn has_the_right_mounts(&self, view: &View) -> bool {
        view.mounts.keys().eq(self.whole_volumes())
            && view.mounts.iter().all(|(name, number)| number.and_then(owner) == Some(name))
    }

    fn check_at_rest(&mut self) {
        self.guest.quiesce();
        self.guest.sh("udevadm settle");
        let view = View::take(&mut self.guest).unwrap();
        assert!(self.has_the_right_mounts(&view), "{view:?}");
        assert_eq!(view.links, self.expected_links(), "{:?}", view.disks);

        for (name, number) in &view.disks {
            if self.last_holder.insert(name.clone(), *number).is_some_and(|earlier| earlier != *number) {
                self.count("name of another disk");
            }
        }
        self.check_status(&view);
        self.check_files();
    }

    fn expected_links(&self) -> Names {
        let mut links = Names::new();

        for &number in self.attached.iter().filter(|&&number| !self.disks[number].id.is_empty()) {
            let disk = &self.disks[number];
            links.insert(disk.short_id().into(), Some(number));
            if owner(number).is_some() || disk.shows_whole_id() {
                links.insert(disk.id.clone(), Some(number));
            }
        }
        links
    }

    /// `status` has to name the same volumes as mounted, and on the same disks.
    fn check_status(&mut self, view: &View) {
        let status = Status::of(&mut self.guest);
        status.exits(if view.mounts.len() == DECLARED.len() { 0 } else { 3 });

        for (name, members) in DECLARED {
            if !view.mounts.contains_key(name) {
                status.shows_volume(name, "waiting");
                continue;
            }

            status.shows_volume(name, "mounted");
            let row = status.entry("volumes", "name", name);
            let devices = row["devices"].as_array().unwrap().iter().map(|device| device.as_str().unwrap());
            let named: BTreeSet<usize> =
                devices.filter_map(|device| *view.disks.get(device.strip_prefix("/dev/")?)?).collect();
            assert!(named.iter().eq(members), "{row} {view:?}");
        }
    }

    /// A second format would lose the file.
    fn check_files(&mut self) {
        let mut script = String::new();

        for name in self.whole_volumes() {
            if self.signed.insert(name) {
                script += &format!("echo {name} >/srv/{name}/name; sync /srv/{name}{{/name,}}\n");
            } else {
                script += &format!("grep -x {name} /srv/{name}/name\n");
            }
        }
        self.guest.sh(&script);
    }
}

fn new_disk(guest: &Guest, number: usize) -> Disk {
    let disk = match number {
        ..VOLUMES => Disk::volume(guest, number as u32, Bus::Usb),
        NEIGHBOUR => Disk::volume(guest, number as u32, Bus::Virtio),
        _ => {
            Disk { model: owner(number).map(String::from), ..Disk::local(guest, &format!("local{number}"), Bus::Scsi) }
        }
    };

    if owner(number).is_none() && number % 2 == 1 {
        disk.write_at(0, b"somebody's data");
    }
    disk.sized(mebibytes(number))
}
