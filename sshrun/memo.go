package sshrun

import (
	"context"
	"sync"
)

// memo computes a value once for each key, however many hosts ask for it.
type memo[K comparable, V any] struct {
	mu      sync.Mutex
	results map[K]*result[V]
}

type result[V any] struct {
	done  chan struct{}
	value V
	err   error
}

// get waits for key's value. A caller that gives up does not stop the work, which others may need.
func (m *memo[K, V]) get(ctx context.Context, key K, compute func() (V, error)) (V, error) {
	m.mu.Lock()
	r := m.results[key]
	if r == nil {
		if m.results == nil {
			m.results = map[K]*result[V]{}
		}
		r = &result[V]{done: make(chan struct{})}
		m.results[key] = r
		go func() {
			defer close(r.done)
			r.value, r.err = compute()
		}()
	}
	m.mu.Unlock()
	select {
	case <-r.done:
		return r.value, r.err
	case <-ctx.Done():
		var none V
		return none, context.Cause(ctx)
	}
}

func (m *memo[K, V]) forget(key K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.results, key)
}
