region: RegionOne
volumes:
  etcd:
    id: 2a7c4e91-d3b8-4f05-96ea-0c1d8b5f7e23
    mount: /var/lib/etcd
    format: if-blank
    mode: "0700"
  data:
    tag: data
