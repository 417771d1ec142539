// Package security tests, from outside, what guards a broker on a network:
// TLS, SASL, ACLs and limits.
package security
