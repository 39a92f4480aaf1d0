//! Mount points: what is in them, copying it, and protecting them.

pub mod copy;
pub mod fstab;
pub mod kernel;
pub mod mount_point;
pub mod openers;
pub mod prepare;
pub mod protect;
