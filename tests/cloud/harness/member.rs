//! The member's own machine: a shell on the cloud's network, with the `openstack` client signed in.

use crate::support::process::{Finished, finish};
use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

/// Where the cloud's web server offers the deb.
pub const PACKAGE_URL: &str = "http://192.0.2.1:8000/novanode_amd64.deb";

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

/// The shell's working directory, as this machine sees it.
pub fn home() -> PathBuf {
    setting("NOVANODE_CLOUD").join("home")
}

/// One of the project's examples, with its placeholders filled in as docs/examples.md says. Returns the file's name.
///
/// Nothing answers at the address of a worker's API server.
pub fn user_data(example: &str, volume_id: &str) -> String {
    let example = Path::new(PROJECT).join(example);
    let file = format!("{}-{volume_id}", example.file_stem().unwrap().display());
    fs::copy(example, home().join(format!("{file}.in"))).unwrap();

    sh(&format!(
        "VOLUME_ID={volume_id} PACKAGE_URL={PACKAGE_URL} PACKAGE_SHA256=$(cut -c1-64 dist/SHA256SUMS) \
         API_SERVER=192.0.2.1:6443 JOIN_TOKEN=abcdef.0123456789abcdef CA_HASH=sha256:$(printf %064d 0) \
         envsubst <{file}.in >{file}"
    ));
    file
}

fn setting(name: &str) -> PathBuf {
    env::var_os(name).unwrap_or_else(|| panic!("{name} is not set; see tests/cloud/run.sh")).into()
}

/// In bash, under `set -e -o pipefail`.
#[track_caller]
pub fn try_sh(script: &str) -> Finished {
    static SET_UP: Once = Once::new();
    SET_UP.call_once(set_up);
    run_inside(script)
}

/// Its stdout. It must succeed.
#[track_caller]
pub fn sh(script: &str) -> String {
    let Finished { status, stdout, stderr } = try_sh(script);
    assert_eq!(status, 0, "`{script}` failed\n--- stdout\n{stdout}\n--- stderr\n{stderr}");
    stdout.trim_end().to_owned()
}

#[track_caller]
pub fn openstack(arguments: &str) -> String {
    sh(&format!("openstack {arguments}"))
}

#[track_caller]
fn run_inside(script: &str) -> Finished {
    let enter = Path::new(PROJECT).join("tests/cloud/openstack/enter.sh");
    finish(Command::new(enter).args(["bash", "-e", "-o", "pipefail", "-c", script]))
}

/// Gives the member what the docs presume: a checkout's examples and packages, images and a key.
fn set_up() {
    let dist = home().join("dist");
    fs::create_dir_all(&dist).unwrap();
    fs::copy(setting("NOVANODE_DEB"), dist.join("novanode_amd64.deb")).unwrap();
    run_inside("cd dist; sha256sum *.deb >SHA256SUMS").exits(0);

    let example = "cloud-init/kubeadm-control-plane.yaml";
    fs::create_dir_all(home().join("cloud-init")).unwrap();
    fs::copy(Path::new(PROJECT).join(example), home().join(example)).unwrap();

    // A cloud that has served an earlier run has the rest.
    if home().join("key").exists() {
        return;
    }

    for (image, file, properties) in [
        ("virtio-blk", "node.qcow2", ""),
        ("virtio-scsi", "node.qcow2", "--property hw_disk_bus=scsi --property hw_scsi_model=virtio-scsi"),
        // With these properties Nova leaves the server's volumes attached during a rescue.
        ("rescue", "rescue.qcow2", "--property hw_rescue_device=disk --property hw_rescue_bus=virtio"),
    ] {
        fs::copy(setting("NOVANODE_CLOUD_IMAGES").join(file), home().join("upload")).unwrap();
        run_inside(&format!(
            "openstack image create --disk-format qcow2 --file upload {properties} {image}; rm upload"
        ))
        .exits(0);
    }
    run_inside("ssh-keygen -q -t ed25519 -N '' -f key; openstack keypair create --public-key key.pub member").exits(0);
}
