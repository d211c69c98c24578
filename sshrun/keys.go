package sshrun

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// agentTimeout bounds the listing of an agent's keys: a forwarded agent whose session is gone never answers.
const agentTimeout = 5 * time.Second

// keyring holds the user's keys. Each file and agent is read once for all hosts.
type keyring struct {
	ctx  context.Context
	ask  func(keyPath string) ([]byte, error)
	warn func(string)

	files    memo[string, *keyFile]
	agents   memo[string, []ssh.Signer]
	unlocked memo[string, struct{}]
	prompt   sync.Mutex
}

type keyFile struct {
	path   string
	pem    []byte
	public ssh.PublicKey // nil if only the passphrase can reveal it
	state  atomic.Pointer[keyState]
}

// keyState is a key's signer or the reason that it has none. A locked key has no state yet.
type keyState struct {
	signer ssh.Signer
	err    error
}

// offer is the keys for one attempt to log in.
type offer struct {
	signers []ssh.Signer
	skipped []string // why each other key is left out
	// wanted is a locked key whose passphrase to ask for if the attempt fails.
	wanted atomic.Pointer[keyFile]
}

// offer orders keys as ssh does: configured keys that the agent holds, the agent's others, then files.
func (k *keyring) offer(ctx context.Context, c *config) *offer {
	o := &offer{}
	held, err := k.agents.get(ctx, c.agent, func() ([]ssh.Signer, error) { return k.listAgent(c.agent) })
	if err != nil {
		o.skipped = append(o.skipped, "ssh-agent: "+err.Error())
	}
	var fromFiles []ssh.Signer
	certificateFiles := slices.Clone(c.certificateFiles)
	for _, path := range c.identityFiles {
		f, err := k.files.get(ctx, path, func() (*keyFile, error) { return readKey(path), nil })
		if err != nil {
			break
		}
		certificateFiles = append(certificateFiles, path+"-cert.pub")
		inAgent := slices.DeleteFunc(slices.Clone(held), func(s ssh.Signer) bool { return !sameKey(plainKey(s.PublicKey()), f.public) })
		o.signers = append(o.signers, inAgent...)
		if len(inAgent) == 0 {
			fromFiles = append(fromFiles, o.fileSigner(f, k.ask != nil && !c.batchMode)...)
		}
	}
	if !c.identitiesOnly {
		o.signers = append(o.signers, held...)
	}
	o.signers = append(o.signers, fromFiles...)
	o.signers = distinct(append(certify(certificateFiles, slices.Concat(o.signers, held)), o.signers...))
	return o
}

func (o *offer) fileSigner(f *keyFile, mayAsk bool) []ssh.Signer {
	switch state := f.state.Load(); {
	case state == nil && !mayAsk:
		o.skipped = append(o.skipped, f.path+" needs a passphrase")
	case state == nil && f.public == nil:
		o.wanted.CompareAndSwap(nil, f)
	case state == nil:
		return []ssh.Signer{lockedSigner{f, o}}
	case state.err == nil:
		return []ssh.Signer{state.signer}
	case !errors.Is(state.err, fs.ErrNotExist):
		o.skipped = append(o.skipped, fmt.Sprintf("%s: %v", f.path, state.err))
	}
	return nil
}

func (k *keyring) listAgent(socket string) ([]ssh.Signer, error) {
	if socket == "" {
		return nil, nil
	}
	conn, err := net.DialTimeout("unix", socket, agentTimeout)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(k.ctx, func() { _ = conn.Close() })
	defer time.AfterFunc(agentTimeout, func() { _ = conn.Close() }).Stop()
	return agent.NewClient(conn).Signers()
}

func readKey(path string) *keyFile {
	f := &keyFile{path: path, public: readPublicKey(path + ".pub")}
	var signer ssh.Signer
	var err error
	if f.pem, err = os.ReadFile(path); err == nil {
		signer, err = ssh.ParsePrivateKey(f.pem)
	}
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok {
		if locked.PublicKey != nil {
			f.public = locked.PublicKey
		}
		return f
	}
	if err == nil {
		f.public = signer.PublicKey()
	} else if f.public == nil {
		f.public = readPublicKey(path) // IdentityFile may name the public half of an agent's key
	}
	f.state.Store(&keyState{signer, err})
	return f
}

// readPublicKey returns nil if path holds none.
func readPublicKey(path string) ssh.PublicKey {
	text, _ := os.ReadFile(path)
	key, _, _, _, _ := ssh.ParseAuthorizedKey(text)
	return key
}

// unlock asks for f's passphrase, once. Afterwards f is usable or known to be unusable.
func (k *keyring) unlock(ctx context.Context, f *keyFile) error {
	_, err := k.unlocked.get(ctx, f.path, func() (struct{}, error) {
		k.prompt.Lock()
		defer k.prompt.Unlock()
		var signer ssh.Signer
		passphrase, err := k.ask(f.path)
		if err == nil {
			signer, err = ssh.ParsePrivateKeyWithPassphrase(f.pem, passphrase)
		}
		if err != nil {
			k.warn(fmt.Sprintf("cannot unlock %s: %v", f.path, err))
		}
		f.state.Store(&keyState{signer, err})
		return struct{}{}, nil
	})
	return err
}

// lockedSigner finds out whether a host would accept a locked key. The passphrase
// is asked for between attempts, where no deadline runs while the user types.
type lockedSigner struct {
	file  *keyFile
	offer *offer
}

func (s lockedSigner) PublicKey() ssh.PublicKey { return s.file.public }

func (s lockedSigner) Sign(io.Reader, []byte) (*ssh.Signature, error) {
	s.offer.wanted.Store(s.file)
	return nil, errors.New("the key is locked")
}

func (s lockedSigner) SignWithAlgorithm(rand io.Reader, data []byte, _ string) (*ssh.Signature, error) {
	return s.Sign(rand, data)
}

// certify pairs each certificate with the signer of its key.
func certify(paths []string, signers []ssh.Signer) []ssh.Signer {
	var certified []ssh.Signer
	for _, path := range paths {
		cert, ok := readPublicKey(path).(*ssh.Certificate)
		if !ok {
			continue
		}
		for _, s := range signers {
			if signer, err := ssh.NewCertSigner(cert, s); err == nil {
				certified = append(certified, signer)
			}
		}
	}
	return certified
}

// distinct drops repeats, since sshd allows only a few tries.
func distinct(signers []ssh.Signer) []ssh.Signer {
	var kept []ssh.Signer
	for _, s := range signers {
		if !slices.ContainsFunc(kept, func(k ssh.Signer) bool { return sameKey(k.PublicKey(), s.PublicKey()) }) {
			kept = append(kept, s)
		}
	}
	return kept
}

func sameKey(a, b ssh.PublicKey) bool {
	return a != nil && b != nil && bytes.Equal(a.Marshal(), b.Marshal())
}

// plainKey returns the key inside a certificate, or else key itself.
func plainKey(key ssh.PublicKey) ssh.PublicKey {
	parsed, _ := ssh.ParsePublicKey(key.Marshal()) // an agent's keys are opaque until parsed
	if cert, ok := parsed.(*ssh.Certificate); ok {
		return cert.Key
	}
	return key
}
