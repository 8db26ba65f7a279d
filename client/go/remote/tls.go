package remote

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"convene/internal/common"
)

// TLSFiles names the PEM files for mutual TLS. If they are replaced, the next connection uses the new ones.
type TLSFiles struct {
	Certificate, Key string
	// Authority is who signed the daemon's certificate. If it is empty, the system's authorities are trusted.
	Authority string
}

// LoadTLS reads the files of TLSFiles once, for a configuration that you want to adjust.
func LoadTLS(certificate, key, authority string) (*tls.Config, error) {
	pair, err := tls.LoadX509KeyPair(certificate, key)
	if err != nil {
		return nil, common.Errorf(ErrInvalidArgument, certificate, "%v; give a certificate and its key in PEM", err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	if authority == "" {
		return config, nil
	}
	pem, err := os.ReadFile(authority)
	if err != nil {
		return nil, common.Errorf(ErrInvalidArgument, authority, "%v; give the authority's certificate", err)
	}
	if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
		return nil, common.Errorf(ErrInvalidArgument, authority, "it holds no certificate; give the authority's, in PEM")
	}
	return config, nil
}

// credentialsFor returns what a TCP connection to that address uses.
func credentialsFor(to address, config Config) (credentials.TransportCredentials, error) {
	files := config.TLSFiles
	if files == (TLSFiles{}) && config.TLS == nil && !config.Insecure {
		files = TLSFiles{os.Getenv("CONVENE_TLS_CERT"), os.Getenv("CONVENE_TLS_KEY"), os.Getenv("CONVENE_TLS_CA")}
	}
	switch hasFiles, hasTLS := files != (TLSFiles{}), config.TLS != nil; {
	case hasFiles && !hasTLS && !config.Insecure:
		return followFiles(files)
	case hasTLS && !hasFiles && !config.Insecure:
		return credentials.NewTLS(config.TLS), nil
	case config.Insecure && !hasFiles && !hasTLS:
		return insecure.NewCredentials(), nil
	}
	return nil, common.Errorf(ErrInvalidArgument, to.text, "TCP needs one of TLSFiles, TLS and Insecure; set exactly one")
}

// fileCredentials read their files for each connection.
type fileCredentials struct {
	credentials.TransportCredentials
	files  TLSFiles
	latest atomic.Pointer[tls.Config]
}

func followFiles(files TLSFiles) (credentials.TransportCredentials, error) {
	c := &fileCredentials{TransportCredentials: credentials.NewTLS(nil), files: files}
	for _, path := range []*string{&c.files.Certificate, &c.files.Key, &c.files.Authority} {
		if absolute, err := filepath.Abs(*path); err == nil && *path != "" {
			*path = absolute
		}
	}
	return c, c.read()
}

func (c *fileCredentials) read() error {
	config, err := LoadTLS(c.files.Certificate, c.files.Key, c.files.Authority)
	if err == nil {
		c.latest.Store(config)
	}
	return err
}

func (c *fileCredentials) Clone() credentials.TransportCredentials { return c }

func (c *fileCredentials) ClientHandshake(ctx context.Context, name string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	_ = c.read() // While they are being replaced, one by one, the old ones serve.
	return credentials.NewTLS(c.latest.Load()).ClientHandshake(ctx, name, raw)
}
