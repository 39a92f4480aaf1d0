// Reads a cloud.conf from standard input as the OpenStack controllers do, and prints it as JSON.
// Exits with 1 where they would refuse to start, and with 2 where they would drop a key.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"time"

	"gopkg.in/gcfg.v1"
)

type duration time.Duration

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	*d = duration(parsed)
	return err
}

// gcfg matches a key's hyphens with a field's underscores.
type cloudConf struct {
	Global map[string]*struct {
		Auth_url, Region, Os_endpoint_type                           string
		Username, User_id, User_domain_id, User_domain_name          string
		Password, Trust_id                                           string
		Tenant_id, Tenant_name, Tenant_domain_id, Tenant_domain_name string
		Application_credential_id, Application_credential_name       string
		Application_credential_secret                                string
		Ca_file, Cert_file, Key_file, Tls_insecure                   string
	}
	Metadata     struct{ Search_order string }
	Networking   struct{ Public_network_name []string }
	LoadBalancer struct {
		Enabled             bool
		Max_shared_lb       int
		Monitor_max_retries uint
		Monitor_delay       duration
	}
	LoadBalancerClass map[string]*struct{ Floating_subnet string }
}

func main() {
	var conf cloudConf
	err := gcfg.ReadInto(&conf, os.Stdin)
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(conf)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		if gcfg.FatalOnly(err) == nil {
			os.Exit(2)
		}
		os.Exit(1)
	}
}
