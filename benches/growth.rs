//! How time and memory grow with the config, on this machine under `--root`.

use crate::commands::line;
use crate::figures::{growth_row, megabytes, row};
use crate::hyperfine::{Here, cpu_side_by_side, peak_memory, usage};
use crate::support::root::Root;
use crate::support::{INSTANCE, document, volume_id};
use std::collections::BTreeMap;

pub const ALL: [(&str, fn()); 2] = [("declared_volumes", declared_volumes), ("largest_config", largest_config)];

/// How the config names the volumes of a node, and whether they are there.
#[derive(Clone, Copy, PartialEq)]
enum Volumes {
    Missing,
    Attached,
    AttachedAndTagged,
}

fn node(count: u32, kind: Volumes) -> Root {
    let root = Root::instance();
    let ids: Vec<(String, String)> = (0..count).map(|number| (volume_id(number), format!("v{number}"))).collect();
    root.install_kubeadm();

    // Without the metadata service, the hook does not stay to wait for tags.
    let mut config = "identity: {sources: config-drive}\nvolumes:\n".to_owned();
    for (id, name) in &ids {
        let selector = if kind == Volumes::AttachedAndTagged { format!("tag: {name}") } else { format!("id: {id}") };
        config += &format!("  {name}: {{{selector}, mount: /srv/{name}, format: if-blank, wait: 0}}\n");

        if kind != Volumes::Missing {
            // Small, since to read a large blank disk would hide all else.
            root.scsi(&format!("sd{name}"), id, id).sized(17 << 20);
        }
    }

    if kind == Volumes::AttachedAndTagged {
        let tagged: Vec<(&str, &str)> = ids.iter().map(|(id, name)| (id.as_str(), name.as_str())).collect();
        root.drive_says(&document(INSTANCE, &tagged));
    }
    root.config(&config).boot("");
    root
}

fn declared_volumes() {
    for (kind, words, boot_says, boot_status) in [
        (Volumes::Missing, "none attached", "is not attached", 3),
        (Volumes::Attached, "all attached", "would make ext4", 0),
        (Volumes::AttachedAndTagged, "all attached, by tag", "would make ext4", 0),
    ] {
        let roots = [25, 250].map(|count| node(count, kind));
        let said = roots[1].boot("--json").exits(boot_status).stdout;
        assert_eq!(said.matches(boot_says).count(), 250, "{said}");

        for (name, status) in [("boot", boot_status), ("udev settle", 0), ("status", 3)] {
            let [few, many] = roots.each_ref().map(|root| match name {
                "boot" => line(root, &format!("boot --config-drive {}", root.drive())),
                _ => line(root, name),
            });

            let memory = peak_memory(&mut Here, &many, status);
            let [before, after] = cpu_side_by_side(&mut Here, [&few, &many], 30);
            growth_row(&format!("`{name}`, {words}"), &before, &after, memory);
        }
    }
}

/// Each is as large as one of the limits allows.
fn largest_configs() -> [String; 5] {
    let volumes = |settings: &dyn Fn(u32) -> String| {
        let volume = |n| format!("  v{n}: {{id: {}, wait: 0, {}}}\n", volume_id(n), settings(n));
        "volumes:\n".to_owned() + &(0..256).map(volume).collect::<String>()
    };
    let list = |count: u32, item: &dyn Fn(u32) -> String| (0..count).map(item).collect::<Vec<_>>().join(",");
    let binds = |path: &dyn Fn(u32) -> String| format!("binds: {{{}}}", list(4, &|n| format!("b{n}: {}", path(n))));

    [
        // The most paths, each volume inside the one before.
        volumes(&|n| binds(&|bind| format!("/{}-{bind}{}", n / 64, "/d".repeat(n as usize % 64)))),
        // The longest paths.
        volumes(&|n| binds(&|bind| format!("/{n}/{bind}/{}", "d".repeat(235)))),
        // The most items in lists.
        volumes(&|n| format!("mount: /srv/{n}, options: [{}]", list(64, &|item| format!("option{item}")))),
        // The most gates.
        volumes(&|n| {
            format!(
                "{}, required-by: [{}]",
                binds(&|bind| format!("/{n}/{bind}")),
                list(64, &|unit| format!("s{unit}"))
            )
        }),
        // The most gates, with the longest paths and long names.
        "volumes:\n".to_owned()
            + &format!("  v: {{id: {}, wait: 0, ", volume_id(0))
            + &format!("binds: {{{}}}, ", list(1024, &|bind| format!("b{bind}: /{bind}/{}", "d".repeat(235))))
            + &format!("required-by: [{}]}}\n", list(64, &|unit| format!("s{unit}{}", "x".repeat(50)))),
    ]
}

fn largest_config() {
    let mut peaks: BTreeMap<&str, u64> = BTreeMap::new();

    for config in largest_configs() {
        let root = Root::instance();
        root.install_kubeadm().config(&config);
        let drive = format!("--config-drive {}", root.drive());

        for (name, options, status) in [
            ("config check", "", 0),
            ("boot --dry-run", &drive, 0),
            ("boot", &drive, 3),
            ("udev settle", "", 0),
            ("status", "", 3),
        ] {
            let memory = peak_memory(&mut Here, &line(&root, &format!("{name} {options}")), status);
            peaks.entry(name).and_modify(|peak| *peak = memory.max(*peak)).or_insert(memory);
        }
        root.nova("status --json").says("\"applied\"");

        // An edit has the old and the new gates in memory together.
        root.config(&config.replace(": /", ": /e"));
        let edit = usage(&mut Here, &line(&root, "gate install"));
        assert_eq!(edit.status, 0);
        peaks.entry("gate install").and_modify(|peak| *peak = edit.memory.max(*peak)).or_insert(edit.memory);
    }

    let (name, &most) = peaks.iter().max_by_key(|(_, peak)| **peak).unwrap();
    row("Memory for the largest config", megabytes(most), "", &format!("in `{name}`"), "128 MB", most < 128_000_000);
}
