//go:build faults

package faults_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/warren/warren/internal/testenv/proc"
	"github.com/warren/warren/internal/testenv/rabbit"
)

// identity is a certificate and its key, in memory and as files.
type identity struct {
	tls.Certificate
	certFile, keyFile string
}

// pki is a private certificate authority.
type pki struct{ identity }

func newPKI(t testing.TB) pki {
	return pki{sign(t, nil, &x509.Certificate{
		Subject: pkix.Name{CommonName: "test CA"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})}
}

func (ca pki) issue(t testing.TB, name string) identity {
	return sign(t, &ca.identity, &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
}

func sign(t testing.TB, issuer *identity, template *x509.Certificate) identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	if issuer == nil {
		issuer = &identity{Certificate: tls.Certificate{Leaf: template, PrivateKey: key}}
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)

	dir := t.TempDir()
	id := identity{certFile: filepath.Join(dir, "cert.pem"), keyFile: filepath.Join(dir, "key.pem")}
	must(t, os.WriteFile(id.certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600))
	must(t, os.WriteFile(id.keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	id.Certificate, err = tls.LoadX509KeyPair(id.certFile, id.keyFile)
	must(t, err)
	return id
}

// trust returns a client's configuration that trusts ca and presents the given certificates.
func (ca pki) trust(certificates ...tls.Certificate) *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(ca.Leaf)
	return &tls.Config{RootCAs: roots, Certificates: certificates}
}

// configure adds a TLS listener that takes client certificates as logins, and returns its address.
func (ca pki) configure(t testing.TB, cfg *rabbit.Config) string {
	port, err := proc.FreePort()
	must(t, err)
	server := ca.issue(t, "broker")
	cfg.Enable = append(cfg.Enable, "rabbitmq_auth_mechanism_ssl")
	cfg.Conf = append(cfg.Conf,
		"listeners.ssl.default = "+proc.Addr(port),
		"ssl_options.cacertfile = "+ca.certFile, "ssl_options.certfile = "+server.certFile, "ssl_options.keyfile = "+server.keyFile,
		"ssl_options.verify = verify_peer", "ssl_options.fail_if_no_peer_cert = false",
		"auth_mechanisms.1 = PLAIN", "auth_mechanisms.2 = EXTERNAL", "ssl_cert_login_from = common_name")
	return proc.Addr(port)
}
