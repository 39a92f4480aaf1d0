//! Extensions of tables that sfdisk made, judged by sfdisk and by the kernel's rule for a primary GPT.

use super::*;
use serde_json::Value;
use std::io::Write;
use std::process::{Command, Stdio};
use tempfile::NamedTempFile;

const MIB: u64 = 1 << 20;
/// As in a cloud image: the first entry lies last.
const GPT: &str =
    "label: gpt\nd14: start=2048, size=2048, name=boot\nd1: start=8192, size=20480, attrs=RequiredPartition";
const MBR: &str = "label: dos\nd2: start=2048, size=2048, type=ef\nd1: start=8192, size=20480, bootable";

fn disk(script: &str, extended_to: u64) -> NamedTempFile {
    let image = NamedTempFile::new().unwrap();
    image.as_file().set_len(16 * MIB).unwrap();

    let mut sfdisk = sfdisk(&image, "--quiet").stdin(Stdio::piped()).spawn().unwrap();
    writeln!(sfdisk.stdin.take().unwrap(), "{script}").unwrap();
    assert!(sfdisk.wait().unwrap().success());

    image.as_file().set_len(extended_to).unwrap();
    image
}

fn sfdisk(image: &NamedTempFile, option: &str) -> Command {
    let mut command = Command::new(crate::sys::command::find("sfdisk").unwrap());
    command.arg(option).arg(image.path());
    command
}

/// The entries as sfdisk reads them, and its complaints.
fn table(image: &NamedTempFile) -> (Value, String) {
    let output = sfdisk(image, "--json").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let json: Value = serde_json::from_str(&text[text.find('{').unwrap()..]).unwrap();

    (json["partitiontable"]["partitions"].clone(), String::from_utf8(output.stderr).unwrap())
}

fn plan(image: &NamedTempFile, number: u32) -> Result<Extension> {
    Extension::plan(image.as_file(), image.as_file().metadata().unwrap().len(), 512, number)
}

/// Each sector that the extension writes, in order.
fn sector_writes(extension: &Extension) -> Vec<(u64, Vec<u8>)> {
    let mut sectors = Vec::new();
    for (offset, bytes) in &extension.writes {
        sectors.extend(bytes.chunks(512).zip((*offset..).step_by(512)).map(|(sector, at)| (at, sector.to_vec())));
    }
    sectors
}

fn write(image: &NamedTempFile, sectors: &[(u64, Vec<u8>)]) {
    for (offset, sector) in sectors {
        image.as_file().write_all_at(sector, *offset).unwrap();
    }
}

#[test]
fn a_cut_after_any_sector_leaves_a_valid_table_that_the_next_run_finishes() {
    for (script, end) in [(GPT, 63 * MIB), (MBR, 64 * MIB)] {
        let count = sector_writes(&plan(&disk(script, 64 * MIB), 1).unwrap()).len();
        assert!(count > 0);

        for cut in 0..=count {
            let image = disk(script, 64 * MIB);
            let (before, _) = table(&image);
            let mut after = before.clone();
            after[0]["size"] = (end / 512 - 8192).into();

            write(&image, &sector_writes(&plan(&image, 1).unwrap())[..cut]);
            let (seen, complaints) = table(&image);
            assert!(seen == before || seen == after, "after {cut} of {count}: {seen}");
            assert!(!complaints.contains("corrupt"), "after {cut} of {count}: {complaints}");

            write(&image, &sector_writes(&plan(&image, 1).unwrap()));
            assert_eq!(table(&image), (after, String::new()), "after {cut} of {count}");
            assert!(plan(&image, 1).unwrap().writes.is_empty());
        }
    }
}

#[test]
fn a_disk_that_is_extended_again_after_a_cut_gets_its_entries_back_in_place() {
    let image = disk(GPT, 64 * MIB);
    let mut first = plan(&image, 1).unwrap();
    first.writes.truncate(4);
    write(&image, &sector_writes(&first));

    image.as_file().set_len(128 * MIB).unwrap();
    write(&image, &sector_writes(&plan(&image, 1).unwrap()));
    // The filesystem grows over the old backup.
    image.as_file().write_all_at(&[1; MIB as usize], 63 * MIB).unwrap();

    let (entries, complaints) = table(&image);
    assert_eq!((&entries[0]["size"], &*complaints), (&Value::from(127 * MIB / 512 - 8192), ""));
}

#[test]
fn only_the_last_partition_moves_and_only_for_real_room() {
    assert!(plan(&disk(GPT, 64 * MIB), 14).unwrap().writes.is_empty());
    assert!(plan(&disk(MBR, 64 * MIB), 2).unwrap().writes.is_empty());
    assert!(plan(&disk(GPT, 20 * MIB), 1).unwrap().writes.is_empty());
}

#[test]
fn an_mbr_ends_at_two_tebibytes() {
    assert_eq!(plan(&disk(MBR, 3 << 40), 1).unwrap().extent.end, (2 << 40) - MIB);
}

#[test]
fn a_table_that_is_not_plain_is_refused() {
    let refusal = |image: &NamedTempFile, number| plan(image, number).unwrap_err().to_string();

    let logical = disk("label: dos\nstart=2048, type=5\nstart=4096, size=8192", 64 * MIB);
    assert!(refusal(&logical, 5).contains("no primary partition"));

    let damaged = disk(GPT, 64 * MIB);
    damaged.as_file().write_all_at(b"x", 1024 + 60).unwrap();
    assert!(refusal(&damaged, 1).contains("damaged"), "{}", refusal(&damaged, 1));

    let hybrid = disk(GPT, 64 * MIB);
    hybrid.as_file().write_all_at(&[0x83], 446 + 16 + 4).unwrap();
    assert!(refusal(&hybrid, 1).contains("both a GPT and an MBR"));
}

#[test]
fn a_partition_that_reaches_into_a_table_is_refused() {
    let with_extent = |first: u64, last: u64| {
        let image = disk(GPT, 64 * MIB);
        image.as_file().write_all_at(&[first.to_le_bytes(), last.to_le_bytes()].concat(), 1024 + 32).unwrap();
        assert!(gpt::mend_checksums(&Sectors { device: image.as_file(), size: 512, count: 64 * MIB / 512 }));
        plan(&image, 1)
    };

    // The primary's entries end at sector 33, and the backup's start 33 sectors before the old end.
    let last_usable = 16 * MIB / 512 - 34;
    assert!(with_extent(34, last_usable).is_ok());
    for (first, last) in [(33, 20000), (8192, last_usable + 1), (8192, 8000)] {
        assert!(with_extent(first, last).unwrap_err().to_string().contains("damaged"), "{first} to {last}");
    }

    let from_zero = disk(MBR, 64 * MIB);
    from_zero.as_file().write_all_at(&[0; 4], 446 + 16 + 8).unwrap();
    assert!(plan(&from_zero, 1).unwrap_err().to_string().contains("covers the table itself"));
}
