# Installs novanode on Debian or Ubuntu, writes its config and applies it. A second run changes nothing.
#
#   ansible-playbook -i INVENTORY -e novanode_deb=dist/novanode_0.1.0-1_amd64.deb ansible.yaml
#
# Give each host its `novanode_config` in the inventory, with the keys of /etc/novanode/config.yaml. Put a `mode` in quotes.
- name: Set up novanode
  hosts: all
  become: true
  gather_facts: false
  tasks:
    - name: Copy the package
      ansible.builtin.copy:
        src: "{{ novanode_deb }}"
        dest: /var/cache/novanode.deb
        mode: "0644"
      register: package_file

    - name: Install it
      ansible.builtin.apt:
        deb: /var/cache/novanode.deb
        install_recommends: false
      register: package
      # In check mode the new file has not really been copied.
      when: not (ansible_check_mode and package_file is changed)

    - name: Make the config's directory
      ansible.builtin.file:
        path: /etc/novanode
        state: directory
        mode: "0755"

    - name: Write the config, if it has no mistakes
      ansible.builtin.copy:
        content: "{{ novanode_config | to_nice_yaml(indent=2) }}"
        dest: /etc/novanode/config.yaml
        mode: "0600"
        validate: novanode config check %s
      register: config

    # It fails unless the node is set up. novanode itself says whether it changed anything.
    - name: Apply it
      ansible.builtin.command: novanode boot --json {{ '--dry-run' if ansible_check_mode else '' }}
      register: boot
      changed_when: boot.stdout != '' and (boot.stdout | from_json).changed
      check_mode: false
      # In check mode a dry run would see only the old package and config.
      when: not (ansible_check_mode and (package_file is changed or package is changed or config is changed))
