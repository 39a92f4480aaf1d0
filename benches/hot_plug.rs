//! From a disk's arrival in a guest, by the guest's own clock.

use crate::figures::{Times, duration, ratio_row, row};
use crate::harness::{Bus, Disk, Guest};
use crate::node::{NO_TAGS, NOW, attach_all, rest};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

type Benchmark = fn(&mut Guest);

/// The last leaves its disks attached.
pub const ALL: [(&str, Benchmark); 5] =
    [("link", link), ("wait", wait), ("mount", mount), ("blank_check", blank_check), ("trigger", trigger)];
const OVERRIDE: &str = "/etc/udev/rules.d/62-novanode.rules";

#[derive(Clone, Copy, PartialEq)]
enum Rules {
    Stock,
    /// Ours with /bin/true for the helper. The ID comes from systemd's rules, so the same links are made,
    /// and `RUN` is skipped as often.
    DoNothing,
    Ours,
}

const RULES: [Rules; 3] = [Rules::Stock, Rules::DoNothing, Rules::Ours];

fn new_volume(guest: &Guest, bus: Bus) -> Disk {
    static COUNT: AtomicU32 = AtomicU32::new(1);
    Disk::volume(guest, COUNT.fetch_add(1, Ordering::Relaxed), bus).sized(1024)
}

fn use_rules(guest: &mut Guest, rules: Rules) {
    let borrowed = r#"ENV{OPENSTACK_VOLUME_SERIAL}="$env{ID_SERIAL}"\nENV{ID_SCSI_SERIAL}=="?*", ENV{OPENSTACK_VOLUME_ID}="$env{ID_SCSI_SERIAL}"\nACTION=="change", ENV{.NOVANODE_ROUTINE}="1""#;
    let change = match rules {
        Rules::Stock => format!(": >{OVERRIDE}"),
        Rules::DoNothing => format!(
            r"sed 's,/usr/bin/novanode,/bin/true,; /^IMPORT{{program}}/a {borrowed}' /usr/lib/udev/rules.d/62-novanode.rules >{OVERRIDE}"
        ),
        Rules::Ours => format!("rm -f {OVERRIDE}"),
    };
    // The first event after a reload pays for it.
    guest.sh(&format!("{change}; udevadm control --reload; udevadm trigger --settle /dev/vda"));
}

/// In seconds from the kernel's event.
struct Arrival {
    /// udev notes this time once it has made the links.
    linked: f64,
    /// It has run the `RUN` programs too, and tells its listeners.
    announced: f64,
    script_ended: f64,
}

/// Attaches `disk` while `script` waits for it.
fn arrival(guest: &mut Guest, disk: &Disk, script: &str, delay: Duration) -> Arrival {
    rest(guest);
    guest.sh(&format!(
        "rm -f /run/end; udevadm monitor --kernel --udev --property --subsystem-match=block >/run/events & echo $! >/run/monitor
         ({script}; {{ {NOW}; }} >/run/end) >/run/said 2>&1 &
         until grep -q KERNEL /run/events; do sleep 0.1; done; sleep 1"
    ));
    std::thread::sleep(delay);
    guest.attach(disk);
    // Asking would take the guest's only core.
    std::thread::sleep(Duration::from_secs(3));
    let end: f64 = guest.until("grep . /run/end || { cat /run/said; sleep 2; false; }").parse().unwrap();
    let events = guest.sh("udevadm settle; kill $(cat /run/monitor); cat /run/events");
    let time = |source: &str| -> f64 {
        let line = events.lines().find(|line| line.starts_with(source) && line.contains("] add ")).expect(&events);
        line.split(['[', ']']).nth(1).unwrap().parse().unwrap()
    };
    let noted = events.lines().find_map(|line| line.strip_prefix("USEC_INITIALIZED=")).expect(&events);
    let (start, linked) = (time("KERNEL"), noted.parse::<f64>().unwrap() / 1e6);
    Arrival { linked: linked - start, announced: time("UDEV") - start, script_ended: end - start }
}

fn rules_row(work: &str, [stock, idle, ours]: &[Times; 3]) {
    ratio_row(work, ours, (&format!("stock rules: {stock}; do-nothing helper"), idle), 1.15);
}

fn link(guest: &mut Guest) {
    let [mut linked, mut announced]: [[Times; 3]; 2] = Default::default();
    for _ in 0..11 {
        for (at, rules) in RULES.into_iter().enumerate() {
            use_rules(guest, rules);
            let disk = new_volume(guest, Bus::Virtio);
            let arrival = arrival(guest, &disk, "true", Duration::ZERO);
            linked[at].0.push(arrival.linked);
            announced[at].0.push(arrival.announced);
            let link = format!("test -b /dev/disk/openstack/by-volume/{}", disk.short_id());
            assert_eq!(guest.holds(&link), rules != Rules::Stock);
            guest.detach(&disk);
        }
    }
    rules_row("Hot-plug to link", &linked);
    let [stock, idle, ours] = &announced;
    let (beside, ratio) =
        (format!("stock rules: {stock}; do-nothing helper: {idle}"), format!("{:.2}×", ours.over(idle)));
    row("Hot-plug to the end of udev's event", ours, &beside, &ratio, "none", true);
}

fn trigger(guest: &mut Guest) {
    let disks: Vec<Disk> = (0..250).map(|_| new_volume(guest, Bus::ScsiWholeId)).collect();
    use_rules(guest, Rules::Stock);
    attach_all(guest, &disks);
    // Under our rules, each disk's own attach would have seen to this.
    guest.sh("novanode udev settle");
    let mut all: [Times; 3] = Default::default();
    // The two that make the same links take turns, since the machine's speed drifts. The first run of each kind of
    // links has to make them, and is not counted.
    let turns = [Rules::Stock; 4].into_iter().chain([Rules::Ours]).chain([Rules::DoNothing, Rules::Ours].repeat(3));
    for (turn, rules) in turns.enumerate() {
        use_rules(guest, rules);
        rest(guest);
        let said =
            guest.sh(&format!("{NOW}; udevadm trigger --subsystem-match=block; udevadm settle --timeout=590; {NOW}"));
        let [start, end] = [0, 1].map(|line| said.lines().nth(line).unwrap().parse::<f64>().unwrap());
        all[rules as usize].0.extend((turn != 0 && turn != 4).then_some(end - start));
        let links = guest.sh("ls /dev/disk/openstack/by-volume 2>/dev/null | wc -l || true");
        assert_eq!(links, if rules == Rules::Stock { "0" } else { "500" });
    }
    rules_row("`udevadm trigger` until settled, 250 disks", &all);
}

fn wait(guest: &mut Guest) {
    let (mut rng, mut ours, mut linked) = (fastrand::Rng::with_seed(1), Times::default(), Times::default());
    for _ in 0..12 {
        let disk = new_volume(guest, Bus::Virtio);
        let script = format!("novanode volume path {} --wait 5m", disk.id);
        let arrival = arrival(guest, &disk, &script, Duration::from_millis(rng.u64(..1000)));
        linked.0.push(arrival.linked);
        ours.0.push(arrival.script_ended);
        guest.detach(&disk);
    }
    let (beside, spread) = (format!("udev's link: {linked}"), ours.worst() - ours.best());
    // Without events it would look every 500 ms, and the times would spread over that.
    let result = format!("all within {}", duration(spread));
    row("`volume path --wait`, from the arrival", &ours, &beside, &result, "no interval shows", spread < 0.25);
}

/// A blank volume, from its arrival until novanode has mounted it.
fn mount_by_novanode(guest: &mut Guest) -> f64 {
    let disk = new_volume(guest, Bus::Virtio);
    use_rules(guest, Rules::Ours);
    guest.configure(&format!(
        "{NO_TAGS}\nvolumes: {{v: {{id: {}, mount: /srv/v, format: if-blank, wait: 0}}}}",
        disk.id
    ));
    guest.try_sh("novanode boot").exits(3);
    let end =
        arrival(guest, &disk, "findmnt --poll=mount --first-only --mountpoint /srv/v", Duration::ZERO).script_ended;
    rest(guest);
    guest.sh("novanode volume unmount v");
    guest.detach(&disk);
    end
}

/// Prints where the time of one such mount goes.
fn mount_profile(guest: &mut Guest) {
    let verbose = "/run/systemd/system/novanode-event@.service.d/verbose.conf";
    guest.write(verbose, "[Service]\nExecStart=\nExecStart=/usr/bin/novanode -v udev settle");
    guest.sh("systemctl daemon-reload");
    let end = mount_by_novanode(guest);
    let log = guest.sh(&format!("rm {verbose}; journalctl --sync; journalctl -o short-monotonic -n 60 | tac | sed '/virtio_blk.*logical/q' | tac"));
    eprintln!("{log}\nmounted {} after the arrival", duration(end));
}

fn mount(guest: &mut Guest) {
    let [mut ours, mut by_hand, mut cloud_init, mut modules]: [Times; 4] = Default::default();
    for _ in 0..5 {
        ours.0.push(mount_by_novanode(guest));
        use_rules(guest, Rules::Stock);
        let mut peer = |script: &dyn Fn(&str) -> String| {
            let disk = new_volume(guest, Bus::Virtio);
            let device = format!("/dev/disk/by-id/virtio-{}", disk.short_id());
            let times = arrival(guest, &disk, &format!("udevadm wait {device}; {}", script(&device)), Duration::ZERO);
            guest.sh("umount /mnt; sed -i /cloudconfig/d /etc/fstab");
            guest.detach(&disk);
            times
        };
        by_hand.0.push(peer(&|device| format!("mkfs.ext4 -q {device}; mount {device} /mnt")).script_ended);
        let Arrival { announced, script_ended, .. } = peer(&|device| {
            format!(
                "echo '{{fs_setup: [{{device: {device}, filesystem: ext4, partition: none}}], mounts: [[{device}, /mnt]]}}' >/run/peer.yaml
                 : >/var/log/cloud-init.log
                 for module in disk_setup mounts; do cloud-init --force --file /run/peer.yaml single --report --frequency always --name $module; done"
            )
        });
        cloud_init.0.push(script_ended);
        let within = r#"cloud-init analyze dump | jq '[.[] | select(.name | test("config-")) | if .event_type == "start" then -.timestamp else .timestamp end] | add'"#;
        modules.0.push(announced + guest.sh(within).parse::<f64>().unwrap());
    }
    mount_profile(guest);
    guest.configure(NO_TAGS);
    guest.sh("systemctl daemon-reload; novanode boot");
    ratio_row("Hot-plug to mounted, blank ext4", &ours, ("udev, `mkfs` and `mount`", &by_hand), 2.0);
    ratio_row("The same", &ours, ("cloud-init", &cloud_init), 1.0);
    ratio_row("The same", &ours, ("cloud-init's two modules, without its start-up", &modules), 1.0);
}

fn blank_check(guest: &mut Guest) {
    use_rules(guest, Rules::Ours);
    // ext4 holds no file of 16 TiB.
    let sparse = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    let [small, large] = [1 << 10, 16 << 20].map(|mebibytes| {
        let disk = Disk { file: sparse.path().into(), ..new_volume(guest, Bus::Virtio) }.sized(mebibytes);
        guest.plug(&disk);
        rest(guest);
        let before = guest.count(&disk, "rd_bytes");
        assert_eq!(guest.try_sh(&format!("novanode volume probe {} --json", disk.id)).json()["content"], "blank");
        let read = (guest.count(&disk, "rd_bytes") - before) as f64 / f64::from(1 << 20);
        guest.detach(&disk);
        read
    });
    let (ours, beside) = (format!("{large:.1} MiB"), format!("1 GiB: {small:.1} MiB"));
    row("Bytes read by the blank check, 16 TiB", ours, &beside, "", "20 MiB on both", small.max(large) <= 20.0);
}
