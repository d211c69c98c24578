package sshrun

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	xknownhosts "golang.org/x/crypto/ssh/knownhosts"
)

var (
	plainAlgorithms = []string{ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521,
		ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256}
	certAlgorithms = []string{ssh.CertAlgoED25519v01, ssh.CertAlgoECDSA256v01, ssh.CertAlgoECDSA384v01, ssh.CertAlgoECDSA521v01,
		ssh.CertAlgoRSASHA512v01, ssh.CertAlgoRSASHA256v01}
)

// hostKeys checks hosts against the user's known_hosts files.
type hostKeys struct {
	warn      func(string)
	databases memo[string, *knownhosts.HostKeyDB]

	mu       sync.Mutex
	accepted map[string]ssh.PublicKey // new keys, which the databases were read too early to hold
}

// hostCheck checks one host.
type hostCheck struct {
	*hostKeys
	config  *config
	db      *knownhosts.HostKeyDB
	address string // under which known_hosts lists the host
}

func (h *hostKeys) checkFor(ctx context.Context, c *config) (*hostCheck, error) {
	files := slices.Concat(c.userKnownHosts, c.globalKnownHosts)
	db, err := h.databases.get(ctx, strings.Join(files, "\n"), func() (*knownhosts.HostKeyDB, error) {
		return knownhosts.NewDB(slices.DeleteFunc(files, func(path string) bool {
			_, err := os.Stat(path)
			return err != nil
		})...)
	})
	if err != nil {
		return nil, fmt.Errorf("cannot read the known host keys: %w\nhint: repair or remove that file", err)
	}
	address := c.address()
	if c.hostKeyAlias != "" {
		address = net.JoinHostPort(c.hostKeyAlias, "22") // an alias is listed without a port
	}
	return &hostCheck{hostKeys: h, config: c, db: db, address: address}, nil
}

// algorithms asks first for the kinds of key on record. Any other would look like a changed key.
func (h *hostCheck) algorithms() []string {
	var first []string
	// An authority's own key type says nothing about the keys that it signs.
	if slices.ContainsFunc(h.db.HostKeys(h.address), func(k knownhosts.PublicKey) bool { return k.Cert }) {
		first = certAlgorithms
	}
	known := h.db.HostKeyAlgorithms(h.address)
	if len(known) == 0 {
		known = h.db.HostKeyAlgorithms(h.portless())
	}
	return slices.Concat(first, known, plainAlgorithms)
}

func (h *hostCheck) portless() string {
	host, _, _ := net.SplitHostPort(h.address)
	return net.JoinHostPort(host, "22")
}

func (h *hostCheck) verify(key ssh.PublicKey) error {
	lookUp := func(address string, key ssh.PublicKey) error {
		return h.db.HostKeyCallback()(address, &net.TCPAddr{IP: net.IPv4zero}, key)
	}
	if cert, ok := key.(*ssh.Certificate); ok {
		err := lookUp(h.address, cert)
		if err == nil || lookUp(h.address, cert.Key) == nil {
			return nil
		}
		return fmt.Errorf("host certificate is not valid: %w\nhint: tell the cluster's administrator", err)
	}
	err := lookUp(h.address, key)
	if err == nil {
		return nil
	}
	mismatch, ok := errors.AsType[*xknownhosts.KeyError](err)
	if !ok {
		return fmt.Errorf("host key is refused: %w\nhint: tell the cluster's administrator", err)
	}
	for _, known := range h.db.HostKeys(h.address) {
		i := slices.IndexFunc(mismatch.Want, func(w xknownhosts.KnownKey) bool { return sameKey(w.Key, known.PublicKey) })
		if !known.Cert && i >= 0 {
			return h.changed(key, mismatch.Want[i])
		}
	}
	if lookUp(h.portless(), key) == nil { // ssh, too, accepts the right key listed without the port
		return nil
	}
	if !h.config.acceptNew {
		return fmt.Errorf("host key is unknown (%s)\nhint: run `%s` once to check and accept it, or give --accept-new-host-keys",
			ssh.FingerprintSHA256(key), h.config.sshCommand())
	}
	return h.accept(key)
}

func (h *hostCheck) changed(key ssh.PublicKey, old xknownhosts.KnownKey) error {
	return fmt.Errorf("host key has changed: it is now %s, unlike %s:%d\nhint: if the host was reinstalled, run `ssh-keygen -f %s -R %s`; if not, someone may be intercepting the connection",
		ssh.FingerprintSHA256(key), old.Filename, old.Line, quote(old.Filename), quote(knownhosts.Normalize(h.address)))
}

func (h *hostCheck) accept(key ssh.PublicKey) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if earlier, ok := h.accepted[h.address]; ok {
		if !sameKey(earlier, key) {
			return fmt.Errorf("host key has changed since it was accepted: it is now %s\nhint: check it with `%s`", ssh.FingerprintSHA256(key), h.config.sshCommand())
		}
		return nil
	}
	if h.accepted == nil {
		h.accepted = map[string]ssh.PublicKey{}
	}
	h.accepted[h.address] = key
	if len(h.config.userKnownHosts) == 0 {
		return nil
	}
	name := knownhosts.Normalize(h.address)
	if h.config.hashKnownHosts {
		name = xknownhosts.HashHostname(name)
	}
	if err := appendLine(h.config.userKnownHosts[0], name+" "+string(ssh.MarshalAuthorizedKey(key))); err != nil {
		h.warn(fmt.Sprintf("cannot record the host key of %s: %v", h.config.name, err))
	}
	return nil
}

func appendLine(path, line string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if old, _ := os.ReadFile(path); len(old) > 0 && old[len(old)-1] != '\n' {
		line = "\n" + line
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(line)
	return errors.Join(err, f.Close())
}
