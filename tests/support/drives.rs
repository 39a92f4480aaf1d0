//! Config drives, made with the tools and options that Nova uses.

use super::process::{run, tool};
use std::fs;
use std::path::Path;

pub const NOVA_ISO_OPTIONS: [&str; 6] = ["-ldots", "-allow-lowercase", "-allow-multidot", "-l", "-J", "-r"];

/// The files of a drive, in `dir`.
pub fn tree(dir: &Path, document: &str, user_data: Option<&str>) {
    for version in ["2012-08-10", "2018-08-27", "latest"] {
        let dir = dir.join("openstack").join(version);
        fs::create_dir_all(&dir).unwrap();
        fs::write(dir.join("meta_data.json"), document).unwrap();
        if let Some(user_data) = user_data {
            fs::write(dir.join("user_data"), user_data).unwrap();
        }
    }
}

pub fn iso(image: &Path, tree: &Path, label: &str, options: &[&str]) {
    run(tool("genisoimage").args(options).args(["-quiet", "-V", label, "-o"]).arg(image).arg(tree));
}

/// `options` go to mkfs.vfat.
pub fn fat(image: &Path, tree: &Path, label: &str, mebibytes: u64, options: &[&str]) {
    fs::File::create(image).unwrap().set_len(mebibytes << 20).unwrap();
    run(tool("mkfs.vfat").args(options).args(["-n", label]).arg(image));
    run(tool("mcopy")
        .env("MTOOLS_SKIP_CHECK", "1")
        .args(["-s", "-i"])
        .arg(image)
        .arg(tree.join("openstack"))
        .arg("::"));
}
