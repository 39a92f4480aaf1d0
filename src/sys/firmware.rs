//! What the firmware's DMI tables say of this machine.

use super::Host;
use crate::uuid::Uuid;

/// The product names of a Nova instance: Nova's own, and RDO's.
const NOVA_PRODUCTS: [&str; 2] = ["OpenStack Nova", "OpenStack Compute"];

/// The machine's identity according to its firmware.
#[derive(Clone)]
pub struct Firmware {
    /// The machine's UUID. It may be a placeholder, which no instance has.
    pub uuid: Option<Uuid>,
    /// The same UUID, where it is certainly the instance's: the firmware is Nova's, and gives it as the serial too.
    pub proved_uuid: Option<Uuid>,
}

impl Firmware {
    /// Reads it from sysfs. A field that cannot be read counts as missing.
    pub fn read(host: &Host) -> Self {
        let uuid = uuid_field(host, "product_uuid");
        let is_nova = field(host, "product_name").is_some_and(|product| NOVA_PRODUCTS.contains(&product.as_str()));

        let is_proved = match &uuid {
            Some(own) => is_nova && !own.is_placeholder() && uuid_field(host, "product_serial") == uuid,
            None => false,
        };
        let proved_uuid = if is_proved { uuid } else { None };
        Self { uuid, proved_uuid }
    }

    /// Whether this machine's UUID is `uuid`.
    pub fn has_uuid(&self, uuid: &Uuid) -> bool {
        let Some(own) = &self.uuid else {
            return false;
        };

        // SMBIOS before 2.6 shows the first three fields reversed. A serial that agrees rules that out.
        let may_be_reversed = self.proved_uuid.is_none();
        own == uuid || (may_be_reversed && own.byte_swapped() == *uuid)
    }
}

/// One DMI field, as text.
fn field(host: &Host, name: &str) -> Option<String> {
    host.attribute(format!("/sys/class/dmi/id/{name}"))
}

/// One DMI field, if it is a UUID.
fn uuid_field(host: &Host, name: &str) -> Option<Uuid> {
    Uuid::parse(&field(host, name)?)
}
