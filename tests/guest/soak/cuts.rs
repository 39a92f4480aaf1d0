//! Kills, power cuts and passing write errors at seeded moments. Nobody helps afterwards.

use super::trial::{Job, Stack, Trial, Work};
use super::{seeded, setting};
use crate::fixtures::Status;
use crate::harness::{Disk, Guest};
use crate::interruptions::{FINGERPRINT, MAKE_FILES};
use crate::layers::keys::{self, KEY_FILE, QUICK_KEY_SLOT};
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Cut {
    Kill,
    Power,
    /// The disk fails its writes for a moment.
    Errors,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Recovered,
    Refused,
}

/// They take turns. Their number has no factor in common with 5, so that each meets each kind of cut.
const WORKS: [(Work, Stack); 14] = [
    (Work::Format, Stack::EncryptedStripe),
    (Work::Copy, Stack::Volume),
    (Work::Grow, Stack::EncryptedVolume),
    (Work::Boot, Stack::Volume),
    (Work::Format, Stack::LocalDisk),
    (Work::Copy, Stack::Stripe),
    (Work::Format, Stack::Volume),
    (Work::Copy, Stack::EncryptedVolume),
    (Work::Grow, Stack::Volume),
    (Work::Boot, Stack::EncryptedVolume),
    (Work::Format, Stack::Stripe),
    (Work::Copy, Stack::LocalDisk),
    (Work::Format, Stack::EncryptedVolume),
    (Work::Copy, Stack::EncryptedStripe),
];
const FILESYSTEMS: [&str; 2] = ["ext4", "xfs"];
const GROWN_MEBIBYTES: u64 = 8192;
const IS_AT_WORK: &str = "^/usr/bin/novanode (boot|udev settle)";

struct Rig {
    guest: Guest,
    rng: fastrand::Rng,
    original: String,
    /// A volume with the files on it, for each stack and filesystem that has needed one.
    filled: BTreeMap<(Stack, &'static str), Disk>,
    /// What an undisturbed run takes: writes to the first disk, or for `Boot` milliseconds.
    whole: BTreeMap<Job, u64>,
    trials: u32,
    tally: BTreeMap<(Cut, Outcome), u64>,
}

#[test]
fn kills_and_power_cuts() {
    let mut rig = Rig::start();
    let wanted = setting("NOVANODE_CUTS", 5) as usize;
    let (mut done, mut late) = (0, 0);

    while done < wanted {
        let (work, stack) = WORKS[done % WORKS.len()];
        let job = Job { work, stack, filesystem: FILESYSTEMS[done / WORKS.len() % 2] };

        if !rig.try_out(job, if done % 5 == 4 { Cut::Power } else { Cut::Kill }) {
            late += 1;
            assert!(late <= 20 + wanted, "the cuts keep coming too late");
            continue;
        }

        // These come on top. Under a mounted filesystem they would leave it broken, which needs a person.
        if done % 5 == 0 && job.is_fresh() {
            rig.try_out(job, Cut::Errors);
        }
        done += 1;
    }
    rig.guest.announce(&format!("{:?}; {late} more came after the work had ended, and do not count", rig.tally));
}

impl Rig {
    fn start() -> Self {
        let mut guest = Guest::with_package("soak-cuts");
        let original = guest.sh(&format!("dir=/srv/original; {MAKE_FILES}; cd $dir; {FINGERPRINT}"));
        keys::set_up(&mut guest);

        for unit in ["novanode", "novanode-event@"] {
            guest.write(&format!("/etc/systemd/system/{unit}.service.d/soon.conf"), "[Service]\nRestartSec=1");
        }
        guest.sh("systemctl daemon-reload");

        let (filled, whole, tally) = Default::default();
        Self { guest, rng: seeded(), original, filled, whole, trials: 0, tally }
    }

    /// Interrupts the job once, and returns whether it was still under way.
    fn try_out(&mut self, job: Job, cut: Cut) -> bool {
        let span = self.span(job);
        let moment = self.rng.u64(span.clone());
        // A stripe's first member to arrive would be used alone.
        let by_event = job.work != Work::Boot && !job.stack.is_striped() && cut != Cut::Power && self.rng.bool();

        let trial = self.begin(job, by_event, Some(span.end));
        let was_hit = self.interrupt(&trial, cut, moment, span.end);
        let outcome = self.conclude(&trial);
        self.guest.announce(&format!("{cut:?} at {moment} of {span:?} in {job:?}: hit {was_hit}, {outcome:?}"));

        if was_hit {
            *self.tally.entry((cut, outcome)).or_default() += 1;
        } else if job.work == Work::Boot {
            // The machine may have been busier during the undisturbed run.
            self.whole.insert(job, moment.max(300));
        }
        was_hit
    }

    /// The moments at which the work is under way.
    fn span(&mut self, job: Job) -> Range<u64> {
        if !self.whole.contains_key(&job) {
            let trial = self.begin(job, false, None);
            let started = Instant::now();
            self.guest.sh("pid=$(systemctl show --value --property=MainPID novanode); while [ -e /proc/$pid ]; do sleep 0.1; done");

            let writes = self.guest.count(&trial.disks[0], "wr_operations");
            self.whole.insert(job, if job.work == Work::Boot { started.elapsed().as_millis() as u64 } else { writes });
            assert_eq!(self.conclude(&trial), Outcome::Recovered);
        }

        let start = if job.work == Work::Copy { self.span(Job { work: Work::Format, ..job }).end * 3 / 4 } else { 1 };
        start..self.whole[&job]
    }

    /// A volume that has the files already.
    fn filled(&mut self, job: Job) -> Disk {
        let Job { stack, filesystem, .. } = job;
        if let Some(disk) = self.filled.get(&(stack, filesystem)) {
            return disk.clone();
        }

        let guest = &mut self.guest;
        let trial = Trial::fresh(guest, job, 0x1000 + self.filled.len() as u32);
        let disk = trial.disks[0].clone();
        let device = guest.plug(&disk);
        if stack.is_encrypted() {
            guest.sh(&format!("cryptsetup luksFormat -q --key-file {KEY_FILE} {QUICK_KEY_SLOT} {device}"));
        }
        let fill = "mount $device /mnt; cp -a /srv/original/. /mnt; rm -rf /mnt/lost+found; umount /mnt";
        trial.by_hand(guest, &format!("mkfs.{filesystem} -q $device; {fill}"));
        guest.detach(&disk);

        self.filled.insert((stack, filesystem), disk.clone());
        disk
    }

    fn new_trial(&mut self, job: Job, by_event: bool) -> Trial {
        self.trials += 1;
        let number = self.trials;
        if job.is_fresh() {
            return Trial::fresh(&self.guest, job, number);
        }

        let mut disk = self.filled(job).clone_as(&self.guest, number);
        if job.work == Work::Grow && !by_event {
            disk = disk.sized(GROWN_MEBIBYTES);
        }
        Trial { job, number, disks: vec![disk] }
    }

    /// The work is begun by a disk's event, or else by novanode.service. With `writes`, the first disk is slowed so that they take some seconds.
    fn begin(&mut self, job: Job, by_event: bool, writes: Option<u64>) -> Trial {
        let trial = self.new_trial(job, by_event);
        let (guest, first) = (&mut self.guest, &trial.disks[0]);

        let mut prepare = format!("echo '{}' >/etc/novanode/config.yaml; sync", trial.config());
        if job.work == Work::Copy {
            prepare = format!("cp -a /srv/original /srv/{}; {prepare}", trial.name());
        }
        let slow_down = |guest: &mut Guest| match writes {
            Some(writes) if job.work != Work::Boot => guest.throttle(first, (writes / 4).max(2)),
            _ => {}
        };

        if !by_event {
            for disk in &trial.disks {
                guest.plug(disk);
            }
            guest.quiesce();
            slow_down(guest);
            guest.sh(&format!("{prepare}; systemctl restart novanode"));
        } else if job.work == Work::Grow {
            guest.plug(first);
            guest.sh(&format!("{prepare}; novanode boot; sync"));
            guest.quiesce();
            slow_down(guest);
            guest.extend(first, GROWN_MEBIBYTES);
        } else {
            guest.try_sh(&format!("{prepare}; novanode boot")).exits(3);
            guest.attach(first);
            slow_down(guest);
        }
        trial
    }

    /// Whether the work was still under way.
    fn interrupt(&mut self, trial: &Trial, cut: Cut, moment: u64, end: u64) -> bool {
        let (guest, first) = (&mut self.guest, &trial.disks[0]);
        let is_boot = trial.job.work == Work::Boot;
        if is_boot {
            std::thread::sleep(Duration::from_millis(moment));
        } else {
            await_writes(guest, first, moment);
        }

        if cut == Cut::Errors {
            guest.fail_writes(first);
            std::thread::sleep(Duration::from_secs(1));
            guest.mend(first);
            guest.throttle(first, 0);
            return guest.count(first, "failed_wr_operations") > 0;
        }

        // For a power cut it is only frozen, which shows that it was running, and leaves the kernel's writes in flight.
        let signal = if cut == Cut::Kill { "KILL" } else { "STOP" };
        let was_hit = guest.holds(&format!("pkill -{signal} --full '{IS_AT_WORK}'"))
            && (is_boot || guest.count(first, "wr_operations") < end);

        if cut == Cut::Power {
            guest.cut_power();
            guest.power_on();
        } else {
            guest.throttle(first, 0);
        }
        was_hit
    }

    /// Either way the files must be whole, and `status` must say what the test sees. Then the volume is taken away.
    fn conclude(&mut self, trial: &Trial) -> Outcome {
        let name = trial.name();

        // systemd's view counts: a killed run has no process, but its unit lasts while a tool of its own still works.
        let units = "systemctl list-units --all --plain --no-legend 'novanode*.service' 'novanode-retry@*.timer'";
        let busy = "activating| (re)?start |[.]timer .* waiting |^novanode(-event@.*)?[.]service .* running ";
        // A unit that only waits for tags is no worker.
        let busy = if trial.job.work == Work::Boot { busy.replace("(-event@.*)?", "") } else { busy.into() };
        self.guest.until(&format!(
            "units=$({units}) && ! grep -E '{busy}' <<<$units && test -e /run/novanode/volumes/{name}.json"
        ));

        let status = Status::of(&mut self.guest);
        let outcome = if self.guest.source_of(&format!("/srv/{name}")).is_empty() {
            status.exits(4).shows_volume(&name, "refused");
            self.guest.announce(&status.entry("volumes", "name", &name).to_string());
            self.check_refused(trial);
            Outcome::Refused
        } else {
            status.exits(0).shows_volume(&name, "mounted");
            self.check_recovered(trial);
            Outcome::Recovered
        };

        self.guest.sh(&format!("rm -rf /srv/{name}.before-novanode"));
        for disk in &trial.disks {
            self.guest.detach(disk);
            std::fs::remove_file(&disk.file).unwrap();
        }
        outcome
    }

    fn check_refused(&mut self, trial: &Trial) {
        let (guest, name) = (&mut self.guest, trial.name());
        guest.sh(&format!("novanode volume unmount {name}"));

        let originals = match trial.job.work {
            Work::Format => return,
            Work::Copy => guest.sh(&format!(
                "{} || {}",
                fingerprint(&format!("/srv/{name}.before-novanode")),
                fingerprint(&format!("/srv/{name}"))
            )),
            Work::Grow | Work::Boot => {
                trial.by_hand(guest, &format!("mount -o ro $device /mnt; {}; umount /mnt", fingerprint("/mnt")))
            }
        };
        assert_eq!(originals, self.original);
    }

    fn check_recovered(&mut self, trial: &Trial) {
        let (guest, name) = (&mut self.guest, trial.name());
        let dir = format!("/srv/{name}");
        guest.sh(&format!(
            "test -e /run/novanode/ready; grep {name} /etc/kubernetes/cloud.conf; grep {name} /run/novanode/node.env"
        ));

        if trial.job.work == Work::Format {
            assert_eq!(guest.sh(&format!("cd {dir}; ls -A; touch file")), "");
        } else {
            let found = guest.sh(&format!("rmdir {dir}/lost+found 2>/dev/null || true; {}", fingerprint(&dir)));
            assert_eq!(found, self.original);
        }
        if trial.job.work == Work::Copy {
            assert_eq!(guest.sh(&fingerprint(&format!("{dir}.before-novanode"))), self.original);
        }
        if trial.job.work == Work::Grow {
            let size: u64 = guest.sh(&format!("df -BM --output=size {dir} | tr -dc 0-9")).parse().unwrap();
            assert!(size > GROWN_MEBIBYTES * 9 / 10, "it has only {size} MiB");
        }

        guest.sh(&format!("novanode volume unmount {name}"));
        trial
            .by_hand(guest, if trial.job.filesystem == "xfs" { "xfs_repair -n $device" } else { "e2fsck -fn $device" });
    }
}

/// A script that prints what is in a directory, and fails if there is none.
fn fingerprint(dir: &str) -> String {
    format!("(cd {dir} || exit 1; {FINGERPRINT})")
}

/// Returns after so many writes to the disk, or once they have ended. A run may need fewer than the undisturbed one.
fn await_writes(guest: &mut Guest, disk: &Disk, wanted: u64) {
    let mut seen = 0;
    let mut last_write = Instant::now();

    while seen < wanted && last_write.elapsed() < Duration::from_secs(if seen == 0 { 120 } else { 5 }) {
        std::thread::sleep(Duration::from_millis(10));

        let writes = guest.count(disk, "wr_operations");
        if writes > seen {
            seen = writes;
            last_write = Instant::now();
        }
    }
}
