//! What DMI says of this machine.

use super::Host;
use crate::uuid::Uuid;

/// Nova's own product name, and RDO's.
const PRODUCTS: [&str; 2] = ["OpenStack Nova", "OpenStack Compute"];

#[derive(Clone)]
pub struct Firmware {
    /// It may be a placeholder, which no instance has.
    pub uuid: Option<Uuid>,
    /// The instance UUID, where the firmware is Nova's and gives it twice.
    pub proof: Option<Uuid>,
}

impl Firmware {
    pub fn read(host: &Host) -> Self {
        let field = |name: &str| host.attribute(format!("/sys/class/dmi/id/{name}"));
        let id = |name: &str| Uuid::parse(&field(name)?);
        let uuid = id("product_uuid");
        let is_nova = field("product_name").is_some_and(|product| PRODUCTS.contains(&product.as_str()));
        Self {
            proof: uuid.clone().filter(|own| is_nova && !own.is_placeholder() && id("product_serial") == uuid),
            uuid,
        }
    }

    /// Whether this machine's UUID is `uuid`. SMBIOS before 2.6 shows the first three fields reversed.
    pub fn is(&self, uuid: &Uuid) -> bool {
        self.uuid.as_ref().is_some_and(|own| own == uuid || self.proof.is_none() && own.byte_swapped() == *uuid)
    }
}
