//! The tests that need another system than Debian 12 on x86-64. run.sh gives each its own.

mod arm64;
mod dnf;
mod selinux;
