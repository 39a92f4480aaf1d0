//! The config as JSON, for the state files that remember which one was applied.
//!
//! It has the keys of the config file, with every default filled in.

use super::{Config, Roster};
use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::Value;

impl Config {
    /// The form in which the config is stored. It lacks `cloud-config`: that may hold secrets, and cloud.conf is its
    /// own record.
    pub fn to_stored(&self) -> Result<Value> {
        let mut stored = serde_json::to_value(self)?;
        if let Some(keys) = stored.as_object_mut() {
            keys.shift_remove("cloud-config");
        }

        Ok(stored)
    }

    /// Reads back what `to_stored` gave, in this release or an earlier one.
    ///
    /// It is checked as a config file is, since names and paths from it end up in file names and mounts.
    pub fn from_stored(stored: &Value) -> Result<Self> {
        // Every release stores this key. To take its loss for "no volumes" would open every gate.
        if stored.get("volumes").is_none() {
            bail!("the stored config has no `volumes`");
        }

        let config = Self::deserialize(stored)?;
        if let Some(mistake) = config.mistakes().into_iter().next() {
            return Err(mistake.in_stored());
        }

        let mut roster = Roster::default();
        for (name, volume) in &config.volumes {
            roster.admit(name, volume)?;
        }

        Ok(config)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Mode, Selector, Volume};
    use serde_json::json;

    fn released() -> Value {
        let plan = include_str!("../../tests/fixtures/0.1/root/var/lib/novanode/plan.json");
        serde_json::from_str::<Value>(plan).unwrap()["config"].take()
    }

    #[test]
    fn what_the_first_release_stored_is_stored_again_unchanged() {
        let stored = Config::from_stored(&released()).unwrap().to_stored().unwrap();
        assert_eq!(stored.to_string(), released().to_string());
    }

    #[test]
    fn the_default_config_reads_back() {
        let stored = Config::default().to_stored().unwrap();
        assert_eq!(Config::from_stored(&stored).unwrap().to_stored().unwrap(), stored);
    }

    #[test]
    fn a_volume_and_a_selector_read_back_alone() {
        for volume in Config::from_stored(&released()).unwrap().volumes.into_values() {
            let text = serde_json::to_string(&volume).unwrap();
            assert_eq!(serde_json::from_str::<Volume>(&text).unwrap(), volume);

            let text = serde_json::to_string(&volume.selector).unwrap();
            assert_eq!(serde_json::from_str::<Selector>(&text).unwrap(), volume.selector);
        }
    }

    #[test]
    fn a_mode_that_only_the_first_release_accepted_still_loads() {
        for (text, bits) in [("1023", 0o1023), ("0360", 0o360), ("0365", 0o365), ("0320", 0o320)] {
            let mut stored = released();
            stored["volumes"]["etcd"]["mode"] = text.into();
            stored["volumes"]["data"]["binds"]["containerd"]["mode"] = text.into();

            let volumes = Config::from_stored(&stored).unwrap().volumes;
            assert_eq!(volumes["etcd"].mode, Some(Mode(bits)));
            assert_eq!(volumes["data"].binds["containerd"].mode, Some(Mode(bits)));
        }
    }

    #[test]
    fn damage_is_refused() {
        let with_volume = |volume: Value| json!({"volumes": {"a": volume}});
        for stored in [
            json!(null),
            json!([]),
            json!({}),
            json!({"volumes": null}),
            json!({"volumes": {}, "regoin": "One"}),
            json!({"volumes": {}, "identity": {"sources": []}}),
            json!({"volumes": {}, "kubelet": {"regional-provider-id": true}}),
            json!({"volumes": {"../a": {"tag": "a"}}}),
            json!({"volumes": {"a": {"tag": "a"}, "b": {"tag": "a"}}}),
            with_volume(json!(null)),
            with_volume(json!({"mount": "/a"})),
            with_volume(json!({"tag": "a/b"})),
            with_volume(json!({"tag": "a", "id": "17c1e9a2-4b6d-4f38-a"})),
            with_volume(json!({"tag": "a", "muont": "/a"})),
            with_volume(json!({"tag": "a", "mount": "/proc"})),
            with_volume(json!({"tag": "a", "partition": 0})),
            with_volume(json!({"tag": "a", "partition": 1, "format": "if-blank"})),
            with_volume(json!({"tag": "a", "binds": {"../b": {"path": "/b"}}})),
            with_volume(json!({"tag": "a", "options": ["bind"]})),
            with_volume(json!({"tag": "a", "owner": "a b"})),
            with_volume(json!({"tag": "a", "mount": "/a", "required-by": ["../x"]})),
        ] {
            assert!(Config::from_stored(&stored).is_err(), "{stored}");
        }
    }
}
