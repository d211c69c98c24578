package probe

import (
	"testing"
	"time"

	"ape/probe/internal/session"
	"ape/profile"
)

func TestLoginsCountForAtMostAQuarterOfATimeLimit(t *testing.T) {
	for logins, want := range map[time.Duration]float64{time.Hour: 0.1, 5 * time.Hour: 0.25, 20 * time.Hour: 0.25} {
		s := &session.Session{Options: profile.Options{TimeLimit: (10 * time.Hour).Seconds()}, Began: time.Now().Add(-logins)}
		excuseLogins(s)
		if got := shareSpent(s); got < want-0.001 || got > want+0.01 {
			t.Errorf("after logins of %v, %.3f of the limit is spent, want %g", logins, got, want)
		}
	}
}
