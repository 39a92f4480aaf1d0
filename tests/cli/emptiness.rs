//! `format: if-empty`, on each filesystem that Nova puts on an ephemeral disk.

use crate::support::process::{Finished, run, tool};
use crate::support::root::Root;

/// The verdict on an ephemeral disk that this script has made. It has the image in `$0`, and a scratch folder.
#[track_caller]
fn verdict(script: &str) -> Finished {
    let node = Root::instance();
    let disk = node.in_slot("vdb", 4, "").sized(320 << 20);
    node.write("/work/file", "");

    let mut shell = tool("sh");
    run(shell.env("MTOOLS_SKIP_CHECK", "1").current_dir(node.path("/work")).args(["-ec", script]).arg(disk.image()));
    node.would(&["scratch: {local: ephemeral, mount: /scratch, format: if-empty}"])
}

#[test]
fn a_new_filesystem_is_empty() {
    for mkfs in ["vfat -n", "vfat -F 32 -n", "ext3 -q -L", "ext4 -q -L", "ext4 -q -O quota,project -L", "xfs -q -L"] {
        verdict(&format!("mkfs.{mkfs} ephemeral0 $0")).exits(0).says("would make ext4");
    }
}

#[test]
fn one_empty_file_or_directory_anywhere_is_a_refusal() {
    for script in [
        "mkfs.vfat -n ephemeral0 $0; mcopy -i $0 file ::",
        "mkfs.vfat -F 32 -n ephemeral0 $0; mmd -i $0 ::folder",
        "mkfs.ext4 -q -L ephemeral0 -d . $0",
        "rm file; mkdir folder; mkfs.ext4 -q -L ephemeral0 -d . $0",
        "mkdir lost+found; mv file lost+found; mkfs.ext4 -q -L ephemeral0 -d . $0",
        "mkfs.ext4 -q -L ephemeral0 $0; debugfs -w -R 'rmdir lost+found' $0; debugfs -w -R 'write file file' $0",
        r"printf 'boot\n0 0\nd--755 0 0\nfile ---644 0 0 file\n$\n' >list; mkfs.xfs -q -L ephemeral0 -p list $0",
    ] {
        verdict(script).exits(4).says("the filesystem that Nova made on it holds");
    }
}

#[test]
fn a_file_that_was_deleted_does_not_count() {
    verdict("mkfs.vfat -n ephemeral0 $0; mcopy -i $0 file ::; mdel -i $0 ::file").exits(0);
    verdict("mkfs.ext4 -q -L ephemeral0 -d . $0; debugfs -w -R 'rm file' $0").exits(0);
}

#[test]
fn a_journal_that_was_not_replayed_proves_nothing() {
    verdict("mkfs.ext4 -q -L ephemeral0 $0; debugfs -w -R 'feature needs_recovery' $0").exits(4).says("not unmounted");
}
