package diagnose

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
)

// census lists the hosts that have each value of something.
type census[V cmp.Ordered] map[V][]int

// usual returns the commonest value, and of equally common ones the highest.
func (c census[V]) usual() V {
	return slices.MaxFunc(slices.Collect(maps.Keys(c)), func(a, b V) int { return cmp.Or(len(c[a])-len(c[b]), cmp.Compare(a, b)) })
}

func (c census[V]) size() (n int) {
	for _, hosts := range c {
		n += len(hosts)
	}
	return n
}

// topic is something by one name, such as a port, on the hosts of one class.
type topic struct {
	class int
	name  string
}

// censuses holds one census for each topic.
type censuses[V cmp.Ordered] map[topic]census[V]

func (all censuses[V]) count(t topic, value V, h int) {
	if all[t] == nil {
		all[t] = census[V]{}
	}
	if hosts := all[t][value]; len(hosts) == 0 || hosts[len(hosts)-1] != h {
		all[t][value] = append(hosts, h)
	}
}

func (all censuses[V]) sorted() iter.Seq2[topic, census[V]] {
	return func(yield func(topic, census[V]) bool) {
		for _, t := range slices.SortedFunc(maps.Keys(all), func(a, b topic) int { return cmp.Or(a.class-b.class, strings.Compare(a.name, b.name)) }) {
			if !yield(t, all[t]) {
				return
			}
		}
	}
}
