//! Runs in the guest, and prints each block device as libudev sees it. It shares no code with novanode.

use serde_json::{Map, Value};

fn main() -> std::io::Result<()> {
    let mut enumerator = udev::Enumerator::new()?;
    enumerator.match_subsystem("block")?;
    let text = |text: &std::ffi::OsStr| text.to_string_lossy().into_owned();
    let properties = |device: udev::Device| {
        device.properties().map(|entry| (text(entry.name()), Value::from(text(entry.value())))).collect::<Map<_, _>>()
    };
    println!("{}", Value::from_iter(enumerator.scan_devices()?.map(properties)));
    Ok(())
}
