# Two clouds of an invented operator.
clouds:
  production:
    auth:
      auth_url: https://keystone.example.com:5000/v3
      username: "kube"
      password: "hunter2 #;"
      project_id: 0f5c2d7e1a9b4c38a6e0d4b7f2c9e1a3
      project_name: "clusters"
      user_domain_name: "Default"
    region_name: "RegionOne"
    interface: "public"
    identity_api_version: 3
    verify: true
  staging:
    auth_type: v3applicationcredential
    auth:
      auth_url: https://keystone.example.net/v3
      application_credential_id: 7be1d09c44a54f0f8d3e6a2b5c9f1e70
      application_credential_secret: hunter2-staging
