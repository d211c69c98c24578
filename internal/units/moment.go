package units

import "time"

// Moment writes the seconds since some start as a flag would take them, such as 7.5s or 5m10s.
func Moment(seconds float64) string {
	moment := time.Duration(seconds * float64(time.Second))
	if moment < time.Minute {
		return moment.Round(100 * time.Millisecond).String()
	}
	return moment.Round(time.Second).String()
}
