package metrics

import (
	"strconv"

	"ape/model"
	"ape/profile"
	"ape/report/internal/view"
)

var (
	collectiveTime = describe("collective_seconds", "Time of the slowest rank in a collective on all hosts.", "operation", "ranks", "size", "library")
	collectiveBus  = describe("collective_bus_bandwidth_bytes_per_second", "Bus bandwidth of a collective on all hosts.", "operation", "ranks", "size", "library")
	allreduceError = describe("allreduce_prediction_error_ratio", "Median relative error on allreduces that the model was not fitted to.")

	trainRanks         = describe("train_ranks", "Ranks in the last iteration of the training benchmark.", "model")
	trainRate          = describe("train_samples_per_second", "Rate of all ranks together.", "model")
	trainCommunicating = describe("train_communicating_ratio", "Share of the time that did not go on computing.", "model")
	trainEfficiency    = describe("train_efficiency_ratio", "Rate per device over that of one device alone.", "model")
)

// addCollectives keeps the last of several series that have the same labels, as after a host was lost and another came back.
func (c *collector) addCollectives(m *model.Model) {
	points := map[[4]string]model.CollectivePoint{}
	for _, series := range view.WholeCollectives(m) {
		for _, p := range series.Points {
			points[[4]string{string(series.Operation), ranksLabel(series.Ranks), strconv.FormatInt(p.Bytes, 10), series.Library}] = p
		}
	}
	for labels, p := range points {
		c.gauge(collectiveTime, p.Seconds, labels[:]...)
		c.gaugeIfKnown(collectiveBus, p.BusBytesPerSecond, labels[:]...)
	}
	if v := m.Allreduce.Validation; v != nil {
		c.gauge(allreduceError, v.MedianError)
	}
}

// ranksLabel is empty if there is no one number.
func ranksLabel(ranks int) string {
	if ranks == 0 {
		return ""
	}
	return strconv.Itoa(ranks)
}

func (c *collector) addTraining(run *profile.Run, m *model.Model) {
	if len(m.Trained) == 0 {
		return
	}
	last, name := m.Trained[len(m.Trained)-1], run.Header.Options.Training.Model
	c.gauge(trainRanks, float64(last.Ranks()), name)
	c.gauge(trainRate, last.Mean*float64(last.Ranks()), name)
	c.gauge(trainCommunicating, last.Communicating, name)
	c.gauge(trainEfficiency, last.Efficiency, name)
}
