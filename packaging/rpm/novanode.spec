# A template, which packaging/build.sh fills in.

# What RHEL 8's rpm can read, also in FIPS mode.
%global _binary_payload w6.xzdio
%global _binary_filedigest_algorithm 8

# The same bytes from every build.
%global _buildhost reproducible
%global use_source_date_epoch_as_buildtime 1
%global clamp_mtime_to_source_date_epoch 1
%global optflags %{nil}

# The files are finished, and may be for another architecture.
%global __os_install_post %{nil}
%global _build_id_links none

Name: novanode
Version: @VERSION@
Release: @REVISION@
Summary: Identity and Cinder volumes for Kubernetes nodes on OpenStack
License: @LICENSE@
Group: System/Management
Packager: @MAINTAINER@
AutoReqProv: no
Requires: systemd >= 239
# SUSE's name. On RHEL and Fedora, systemd-udev provides it.
Requires: udev
Requires: util-linux
Recommends: e2fsprogs
Recommends: xfsprogs
Suggests: cryptsetup
Suggests: mdadm
@BUNDLED@

%description
novanode reads the instance UUID from the config drive or the metadata
service, gives the kubelet its provider ID and writes the cloud config. It
links Cinder volumes by volume ID, and formats and mounts those that its
config names.

%install
cp -a "$STAGED/." %{buildroot}

%post
/usr/bin/novanode package installed ||
  echo "warning: novanode is installed, but its units and rules may not apply until the next reboot" >&2

%preun
# A failure stops the removal: without plain mount units, the next boot would start services on empty directories.
if [ "$1" = 0 ]; then
  /usr/bin/novanode package removing
fi

%postun
if [ "$1" = 0 ] && [ -d /run/systemd/system ] && ! systemd-detect-virt --quiet --chroot; then
  systemctl daemon-reload || true
  # No trigger, which would take the links from disks in use. A container has no udev.
  udevadm control --reload 2>/dev/null || true
fi

%files
%defattr(-,root,root,-)
@FILES@

%changelog
* @DATE@ @MAINTAINER@ - @VERSION@-@REVISION@
- Package novanode @VERSION@.
