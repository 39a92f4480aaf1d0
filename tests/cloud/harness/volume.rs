//! A Cinder volume.

use super::{openstack, patiently};

pub struct Volume {
    pub id: String,
}

impl Volume {
    /// Blank, and of 1 GiB.
    pub fn create(name: &str) -> Self {
        Self::create_with(name, "")
    }

    pub fn create_with(name: &str, options: &str) -> Self {
        let volume = Self { id: openstack(&format!("volume create --size 1 -f value -c id {options} {name}")) };
        volume.await_status("available");
        volume
    }

    pub fn named(name: &str) -> Self {
        Self { id: openstack(&format!("volume show -f value -c id {name}")) }
    }

    #[track_caller]
    pub fn await_status(&self, wanted: &str) {
        patiently(&format!("volume {} is {wanted}", self.id), || {
            let status = openstack(&format!("volume show {} -f value -c status", self.id));
            assert!(!status.starts_with("error"), "volume {} is in {status}", self.id);
            (status == wanted).then_some(())
        });
    }

    /// The option of `server create` that attaches it.
    pub fn at_creation(&self, tag: Option<&str>) -> String {
        let tag = tag.map_or(String::new(), |tag| format!(",tag={tag}"));
        format!("--block-device uuid={},source_type=volume,destination_type=volume{tag}", self.id)
    }
}
