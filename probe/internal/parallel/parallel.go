// Package parallel does the same work on all items of a list at once, and waits for it.
package parallel

import "sync"

// Map returns the results in the order of the items.
func Map[T, R any](items []T, work func(T) R) []R {
	results := make([]R, len(items))
	var group sync.WaitGroup
	for i, item := range items {
		group.Go(func() { results[i] = work(item) })
	}
	group.Wait()
	return results
}

// Each is Map for work that has no result.
func Each[T any](items []T, work func(T)) {
	Map(items, func(item T) struct{} {
		work(item)
		return struct{}{}
	})
}
