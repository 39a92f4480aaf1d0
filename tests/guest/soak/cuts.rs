//! Kills and power cuts at seeded moments. Nobody helps afterwards.

use super::{seeded, setting};
use crate::harness::{Bus, Disk, Guest};
use crate::interruptions::{FINGERPRINT, MAKE_FILES};
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Work {
    Format,
    Copy,
    Grow,
    /// With a new config, and a volume that needs only mounting.
    Boot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Cut {
    Kill,
    Power,
}

const WORKS: [Work; 4] = [Work::Format, Work::Copy, Work::Grow, Work::Boot];
const FILESYSTEMS: [&str; 2] = ["ext4", "xfs"];
const GROWN_MEBIBYTES: u64 = 8192;
const IS_AT_WORK: &str = "^/usr/bin/novanode (boot|udev settle)";

struct Rig {
    guest: Guest,
    original: String,
    /// For each filesystem, a volume with the files on it.
    filled: BTreeMap<&'static str, Disk>,
    /// What an undisturbed run takes: writes to the volume, or for `Boot` milliseconds.
    whole: BTreeMap<(Work, &'static str), u64>,
    trials: u32,
}

struct Trial {
    work: Work,
    disk: Disk,
    /// Begun by a disk's event, and not by novanode.service.
    by_event: bool,
}

#[test]
fn kills_and_power_cuts() {
    let (mut rig, mut rng, wanted) = (Rig::start(), seeded(), setting("NOVANODE_CUTS", 5));
    let (mut tally, mut done, mut late) = (BTreeMap::<_, u64>::new(), 0, 0);
    while done < wanted {
        let (work, cut) = (WORKS[done as usize % 4], if done % 5 == 4 { Cut::Power } else { Cut::Kill });
        // A slice keeps to one filesystem, since each needs its own undisturbed runs.
        let filesystem = FILESYSTEMS[(done / 20 + done / 8) as usize % 2];
        let span = rig.span(work, filesystem);
        let (moment, by_event) = (rng.u64(span.clone()), work != Work::Boot && cut == Cut::Kill && rng.bool());
        let trial = rig.begin(work, filesystem, by_event, Some(span.end));
        let was_hit = rig.interrupt(&trial, cut, moment, span.end);
        let outcome = rig.conclude(&trial);
        rig.guest
            .announce(&format!("{cut:?} at {moment} of {span:?} in {work:?}, {filesystem}: hit {was_hit}, {outcome}"));
        if was_hit {
            *tally.entry((work, cut, outcome)).or_default() += 1;
            done += 1;
        } else {
            late += 1;
            // The machine may have been busier during the undisturbed run.
            if work == Work::Boot {
                rig.whole.insert((work, filesystem), moment.max(500));
            }
            assert!(late <= 20 + wanted, "the cuts keep coming too late");
        }
    }
    rig.guest.announce(&format!("{tally:?}; {late} more came after the work had ended, and do not count"));
}

impl Rig {
    fn start() -> Self {
        let mut guest = Guest::with_package("soak-cuts");
        let original = guest.sh(&format!("dir=/srv/original; {MAKE_FILES}; cd $dir; {FINGERPRINT}"));
        for unit in ["novanode", "novanode-event@"] {
            guest.write(&format!("/etc/systemd/system/{unit}.service.d/soon.conf"), "[Service]\nRestartSec=1");
        }
        guest.sh("systemctl daemon-reload");
        let mut filled = BTreeMap::new();
        for (filesystem, number) in FILESYSTEMS.into_iter().zip(0x1000..) {
            let disk = Disk::volume(&guest, number, Bus::Virtio);
            let device = guest.plug(&disk);
            guest.sh(&format!(
                "mkfs.{filesystem} -q {device}; mount {device} /mnt; cp -a /srv/original/. /mnt; rm -rf /mnt/lost+found; umount /mnt"
            ));
            guest.detach(&disk);
            filled.insert(filesystem, disk);
        }
        Self { guest, original, filled, whole: BTreeMap::new(), trials: 0 }
    }

    /// The moments at which `work` is under way.
    fn span(&mut self, work: Work, filesystem: &'static str) -> Range<u64> {
        if !self.whole.contains_key(&(work, filesystem)) {
            let (trial, started) = (self.begin(work, filesystem, false, None), Instant::now());
            self.guest.sh("pid=$(systemctl show --value --property=MainPID novanode); while [ -e /proc/$pid ]; do sleep 0.1; done");
            let writes = self.guest.count(&trial.disk, "wr_operations");
            let whole = if work == Work::Boot { started.elapsed().as_millis() as u64 } else { writes };
            assert_eq!(self.conclude(&trial), "recovered");
            self.whole.insert((work, filesystem), whole);
        }
        let start = if work == Work::Copy { self.span(Work::Format, filesystem).end * 3 / 4 } else { 1 };
        start..self.whole[&(work, filesystem)]
    }

    /// With `writes`, the disk is slowed so that they take some seconds.
    fn begin(&mut self, work: Work, filesystem: &str, by_event: bool, writes: Option<u64>) -> Trial {
        self.trials += 1;
        let (guest, number) = (&mut self.guest, self.trials);
        let disk = match work {
            Work::Format | Work::Copy => Disk::volume(guest, number, Bus::Virtio),
            Work::Grow if !by_event => self.filled[filesystem].clone_as(guest, number).sized(GROWN_MEBIBYTES),
            Work::Grow | Work::Boot => self.filled[filesystem].clone_as(guest, number),
        };
        let Disk { name, id, .. } = &disk;
        let place =
            if number % 2 == 0 { format!("mount: /srv/{name}") } else { format!("binds: {{sub: /srv/{name}}}") };
        let place = if matches!(work, Work::Grow | Work::Boot) { format!("mount: /srv/{name}") } else { place };
        // Without the metadata service, no unit stays behind to wait for tags.
        let sources = if work == Work::Boot { "metadata-service" } else { "dmi" };
        let prepare = format!(
            "{} mkdir -p /etc/novanode; echo 'region: {name}
identity: {{sources: {sources}}}
volumes: {{{name}: {{id: {id}, {place}, filesystem: {filesystem}, format: if-blank, existing-data: copy, wait: 0}}}}' >/etc/novanode/config.yaml; sync",
            if work == Work::Copy { format!("cp -a /srv/original /srv/{name};") } else { String::new() }
        );
        let slow_down = |guest: &mut Guest| {
            writes.filter(|_| work != Work::Boot).inspect(|writes| guest.throttle(&disk, (writes / 6).max(2)));
        };
        if !by_event {
            guest.plug(&disk);
            guest.quiesce();
            slow_down(guest);
            guest.sh(&format!("{prepare}; systemctl restart novanode"));
        } else if work == Work::Grow {
            guest.plug(&disk);
            guest.sh(&format!("{prepare}; novanode boot; sync"));
            guest.quiesce();
            slow_down(guest);
            guest.extend(&disk, GROWN_MEBIBYTES);
        } else {
            guest.try_sh(&format!("{prepare}; novanode boot")).exits(3);
            guest.attach(&disk);
            slow_down(guest);
        }
        Trial { work, disk, by_event }
    }

    /// Whether the work was still under way.
    fn interrupt(&mut self, Trial { work, disk, .. }: &Trial, cut: Cut, moment: u64, end: u64) -> bool {
        let guest = &mut self.guest;
        if *work == Work::Boot {
            std::thread::sleep(Duration::from_millis(moment));
        } else {
            // This run may need fewer writes than the undisturbed one did.
            let (mut seen, mut since) = (0, Instant::now());
            while seen < moment && since.elapsed() < Duration::from_secs(if seen == 0 { 120 } else { 5 }) {
                std::thread::sleep(Duration::from_millis(10));
                let now = guest.count(disk, "wr_operations");
                (seen, since) = (now, if now > seen { Instant::now() } else { since });
            }
        }
        // For a power cut it is only frozen, which shows that it was running, and leaves the kernel's writes in flight.
        let signal = if cut == Cut::Kill { "KILL" } else { "STOP" };
        let was_hit = guest.holds(&format!("pkill -{signal} --full '{IS_AT_WORK}'"))
            && (*work == Work::Boot || guest.count(disk, "wr_operations") < end);
        if cut == Cut::Power {
            guest.cut_power();
            guest.power_on();
        } else {
            guest.throttle(disk, 0);
        }
        was_hit
    }

    /// Either way the files must be whole. Then the volume is taken away.
    fn conclude(&mut self, Trial { work, disk, by_event }: &Trial) -> &'static str {
        let (guest, name) = (&mut self.guest, &disk.name);
        let attempt = format!("/run/novanode/volumes/{name}.json");
        // systemd's view counts: a killed run has no process, but its unit lasts while a tool of its own still works.
        let units = "systemctl list-units --all --plain --no-legend 'novanode*.service' 'novanode-retry@*.timer'";
        let worker = if *by_event { "novanode(-event@.*)?" } else { "novanode" };
        let busy = format!("activating| (re)?start |[.]timer .* waiting |^{worker}[.]service .* running ");
        let record = guest.until(&format!("units=$({units}) && ! grep -E '{busy}' <<<$units && cat {attempt}"));
        let is_refused = !record.contains("\"mounted\"");
        let fingerprint = |dir: &str| format!("(cd /srv/{name}{dir} || exit 1; {FINGERPRINT})");
        if is_refused {
            assert!(record.contains("refusing") && guest.source_of(&format!("/srv/{name}")).is_empty(), "{record}");
            guest.announce(&record);
            let device = guest.device_of(disk);
            let originals = match work {
                Work::Format => return self.retire(disk, "refused"),
                Work::Copy => format!("{} || {}", fingerprint(".before-novanode"), fingerprint("")),
                Work::Grow | Work::Boot => format!("mount -o ro {device} /mnt; (cd /mnt; {FINGERPRINT}); umount /mnt"),
            };
            assert_eq!(guest.sh(&originals), self.original);
            return self.retire(disk, "refused");
        }
        guest.sh(&format!("mountpoint /srv/{name}; test -e /run/novanode/ready; grep {name} /etc/kubernetes/cloud.conf; grep {name} /run/novanode/node.env"));
        match work {
            Work::Format => assert_eq!(guest.sh(&format!("cd /srv/{name}; ls -A; touch file")), ""),
            _ => assert_eq!(
                guest.sh(&format!("rmdir /srv/{name}/lost+found 2>/dev/null || true; {}", fingerprint(""))),
                self.original
            ),
        }
        if *work == Work::Copy {
            assert_eq!(guest.sh(&fingerprint(".before-novanode")), self.original);
        }
        if *work == Work::Grow {
            let size: u64 = guest.sh(&format!("df -BM --output=size /srv/{name} | tr -dc 0-9")).parse().unwrap();
            assert!(size > GROWN_MEBIBYTES * 9 / 10, "it has only {size} MiB");
        }
        guest.sh(&format!(
            "read -r device type < <(findmnt -no SOURCE,FSTYPE --nofsroot /srv/{name}); novanode volume unmount {name}
             if [ $type = xfs ]; then xfs_repair -n $device; else e2fsck -fn $device; fi"
        ));
        self.retire(disk, "recovered")
    }

    fn retire(&mut self, disk: &Disk, outcome: &'static str) -> &'static str {
        self.guest.sh(&format!("rm -rf /srv/{}.before-novanode", disk.name));
        self.guest.detach(disk);
        std::fs::remove_file(&disk.file).unwrap();
        outcome
    }
}
