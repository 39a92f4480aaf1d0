//! The deb on servers of a real OpenStack, driven as a plain member drives them: with `openstack` and ssh.
//!
//! Each test is the life of one server and of those that come from it. Its scenarios run in order.

mod harness;
#[path = "../support/mod.rs"]
mod support;

mod control_plane;
mod doctor;
mod kubernetes;
mod local_disks;
mod manual;
mod volumes;
