//! The `openstack` commands in a fix: which are printed, and what a shell does with them.

use crate::nova_cinder::attachment_id;
use crate::scene::Scene;
use crate::support::OTHER_INSTANCE;
use crate::support::process::{Finished, finish};
use serde_json::{Value, json};
use std::process::Command;

/// Plays the client for a cloud whose detach ends at the `$LOOKS`th look, and that refuses an attach before then.
/// It prints each command that it accepts and that changes something.
const CLIENT: &str = r#"
sleep() { :; }
has_ended() { [ "$(wc -l <looks)" -ge "$LOOKS" ]; }
openstack() {
  case $* in
    "volume show "*) echo >>looks; if has_ended; then echo "$AFTERWARDS"; else echo detaching; fi ;;
    "server volume list "*) echo >>looks; has_ended || echo "/dev/vdb $VOLUME" ;;
    *"server add volume "*) has_ended && printf '[%s]' "$@" && echo ;;
    *) echo "$*" ;;
  esac
}
: >looks
"#;

impl Scene {
    /// Pastes the one command of a finding into a shell. `afterwards` is the volume's state once it is detached.
    #[track_caller]
    fn paste(&self, id: &str, looks: u32, afterwards: &str) -> Finished {
        let commands = self.doctor("--cloud").commands(id, "openstack");
        assert_eq!(commands.len(), 1, "{commands:?}");

        let dir = tempfile::tempdir().unwrap();
        let mut shell = Command::new("sh");
        shell.current_dir(dir.path()).args(["-c", &format!("{CLIENT}{}\necho status $?", commands[0])]);
        finish(shell.env("LOOKS", looks.to_string()).env("AFTERWARDS", afterwards).env("VOLUME", &self.volume))
    }

    #[track_caller]
    fn prints_no_command(&self, id: &str) -> Finished {
        let found = self.doctor("--cloud");
        assert_eq!(found.commands(id, "openstack"), [""; 0]);
        found
    }

    fn is_reserved_for(&self, server: &str) -> &Self {
        let reservation = |volume: &str, server: &str| json!({"id": attachment_id(server), "status": "reserved", "instance": server, "volume_id": volume});
        // As a Cinder answers that is set up to ignore the filter.
        let listed = [reservation(&self.volume, server), reservation(OTHER_INSTANCE, &self.instance)];

        self.world.cloud.answer(format!("attachments?volume_id={}", self.volume), 200, json!({"attachments": listed}));
        self.cinder_says("reserved", &[], json!({}))
    }
}

fn deletion(server: &str) -> String {
    format!("--os-volume-api-version 3.27 volume attachment delete {}\n", attachment_id(server))
}

#[test]
fn the_attach_waits_for_the_detach_and_keeps_what_nova_would_forget() {
    let scene = Scene::healthy();
    let (server, id) = (&scene.instance, &scene.volume);
    let pasted = || scene.paste("disk-missing", 5, "available").stdout;
    let expected = |add: &str| format!("server remove volume {server} {id}\n{add}[{server}][{id}]\nstatus 0\n");

    scene.pull_disk();
    assert_eq!(pasted(), expected("[server][add][volume]"));
    scene.nova_attachment_has("tag", "it's $(here)".into());
    assert_eq!(pasted(), expected("[--os-compute-api-version][2.49][server][add][volume][--tag][it's $(here)]"));
    scene.nova_attachment_has("tag", "-d".into()).nova_attachment_has("delete_on_termination", true.into());
    let options = "[--tag=-d][--enable-delete-on-termination]";
    assert_eq!(pasted(), expected(&format!("[--os-compute-api-version][2.79][server][add][volume]{options}")));
}

#[test]
fn a_detach_that_never_ends_fails_aloud_and_leaves_the_shell_open() {
    let scene = Scene::healthy();
    let pasted = scene.pull_disk().paste("disk-missing", 1000, "available");
    pasted.says("the detach has not ended").says("status 1").never_says("[add]");
}

#[test]
fn a_shared_volume_is_attached_again_though_it_never_becomes_available() {
    let scene = Scene::healthy();
    let other = scene.other_server(json!({}));
    scene.pull_disk().cinder_says("in-use", &[&scene.instance, &other], json!({"multiattach": true}));
    scene.paste("disk-missing", 5, "in-use").says("[add]").says("status 0");
}

#[test]
fn nova_is_not_asked_to_detach_what_it_would_refuse_to() {
    let scene = Scene::healthy();
    scene.pull_disk().nova_attaches(None);
    scene.doctor("--cloud").reports(&["disk-missing"]).says("Nova does not have it here");
    let pasted = scene.paste("disk-missing", 1, "available");
    pasted.says(&deletion(&scene.instance)).says("[add]").never_says("remove");

    scene.nova_attaches(Some("/dev/vda"));
    scene.world.cloud.edit(&format!("servers/{}", scene.instance), |body| body["server"]["image"] = "".into());
    scene.prints_no_command("disk-missing").says("the server boots from it");
}

#[test]
fn a_declared_volume_is_fetched_from_another_server_with_its_tag() {
    let scene = Scene::with_tagged_volume();
    let other = scene.other_server(json!({}));
    scene.pull_disk().nova_attaches(None).cinder_says("in-use", &[&other], json!({}));

    let pasted = scene.paste("volume-attached-elsewhere", 5, "available").says("status 0");
    pasted.says(&format!("server remove volume {other} ")).says(&format!("[--tag][etcd][{}]", scene.instance));
}

#[test]
fn a_clone_is_warned_before_it_takes_its_originals_volume() {
    let scene = Scene::with_tagged_volume();
    let other = scene.other_server(json!({}));
    scene.pull_disk().nova_attaches(None).cinder_says("in-use", &[&other], json!({}));
    scene.doctor("--cloud").says("server remove volume").never_says("to replace that one");

    let saved = "/var/lib/novanode/identity.json";
    scene.root.write(saved, scene.root.read(saved).replace(&scene.instance, &other));
    scene.doctor("--cloud").advises_in_order(&["only if it is to replace that one", "server remove volume"]);
}

#[test]
fn what_frees_a_pods_volume_depends_on_what_nova_says_of_the_other_server() {
    let id = "volume-attached-elsewhere";
    let scene = Scene::healthy();
    let other = scene.pull_disk().nova_attaches(None).other_server(json!({}));

    let pasted = scene.cinder_says("in-use", &[&other], json!({})).paste(id, 1, "available");
    assert_eq!(pasted.stdout, format!("server remove volume {other} {}\nstatus 0\n", scene.volume));
    scene.cinder_says("detaching", &[&other], json!({})).prints_no_command(id).says("volume-stuck");
    scene.cinder_says("in-use", &[OTHER_INSTANCE], json!({})).paste(id, 1, "available").says(&deletion(OTHER_INSTANCE));

    scene.cinder_says("in-use", &[&other], json!({})).other_server(json!({"os-extended-volumes:volumes_attached": []}));
    scene.prints_no_command(id).says("the cloud's operator");

    scene.other_server(json!({"image": ""}));
    let as_root = |body: &mut Value| body["volume"]["attachments"][0]["device"] = "/dev/vda".into();
    scene.world.cloud.edit(&format!("volumes/{}", scene.volume), as_root);
    scene.prints_no_command(id).says("boots from it");
}

#[test]
fn a_reservation_is_ended_only_if_nova_has_given_it_up() {
    let scene = Scene::with_tagged_volume();
    scene.pull_disk().nova_attaches(None).is_reserved_for(OTHER_INSTANCE);
    let found = scene.doctor("--cloud").reports(&["volume-stuck", "volume-not-mounted"]).blames("openstack");
    found.says(&format!("Cinder says reserved for server {OTHER_INSTANCE}"));
    assert_eq!(scene.paste("volume-stuck", 1, "available").stdout, deletion(OTHER_INSTANCE) + "status 0\n");

    let shelved = scene.other_server(json!({"status": "SHELVED_OFFLOADED"}));
    scene.is_reserved_for(&shelved).prints_no_command("volume-stuck").says("as one that is shelved does");
    scene.cinder_says("error_extending", &[], json!({})).prints_no_command("volume-stuck").says("reset its state");
}
