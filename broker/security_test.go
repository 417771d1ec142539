package broker

import "testing"

// This decides without binding, so it can be shown the addresses that a test
// must not serve.
func TestWhichAddressesNeedInsecure(t *testing.T) {
	for address, exposed := range map[string]bool{
		"127.0.0.1:9092": false, "127.8.0.1:0": false, "[::1]:9092": false, "LocalHost:9092": false,
		":9092": true, "0.0.0.0:9092": true, "[::]:9092": true, "10.0.0.1:9092": true, "localhost.example:9092": true,
	} {
		if err := new(Config).checkExposure("clients", address, false, ""); (err != nil) != exposed {
			t.Errorf("%s: got %v", address, err)
		}
		if err := new(Config).checkExposure("clients", address, true, ""); err != nil {
			t.Errorf("%s with authentication: %v", address, err)
		}
		if err := (&Config{Insecure: true}).checkExposure("clients", address, false, ""); err != nil {
			t.Errorf("%s with Insecure: %v", address, err)
		}
	}
}
