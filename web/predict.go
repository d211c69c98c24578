package web

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"ape/internal/units"
	"ape/model"
)

// predict looks names up in the model, and never contacts them.
func predict(l *loaded, r *http.Request) (model.Prediction, error) {
	query := r.URL.Query()
	size := func(name string) (int64, error) {
		bytes, err := units.ParseSize(query.Get(name))
		if err != nil {
			return 0, badRequest{err}
		}
		return bytes, nil
	}
	switch {
	case query.Has("matmul") && query.Has("on"):
		n, err := strconv.Atoi(query.Get("matmul"))
		if err != nil || n < 1 {
			return model.Prediction{}, badRequest{errors.New("matmul is a whole number from 1")}
		}
		return l.model.PredictMatmul(query.Get("on"), n)
	case query.Has("allreduce"):
		bytes, err := size("allreduce")
		if err != nil {
			return model.Prediction{}, err
		}
		if list := query.Get("hosts"); list != "" {
			return l.model.PredictAllreduce(strings.Split(list, ","), bytes)
		}
		return l.model.PredictAllreduce(l.model.HostsWith(model.StatusOK), bytes)
	case query.Has("from") && query.Has("to") && query.Has("size"):
		bytes, err := size("size")
		if err != nil {
			return model.Prediction{}, err
		}
		pageable, err := strconv.ParseBool(cmp.Or(query.Get("pageable"), "false"))
		if err != nil {
			return model.Prediction{}, badRequest{errors.New("pageable is true or false")}
		}
		if pageable {
			return l.model.PredictPageable(query.Get("from"), query.Get("to"), bytes)
		}
		return l.model.Predict(query.Get("from"), query.Get("to"), bytes)
	}
	return model.Prediction{}, badRequest{errors.New("give from, to and size; or allreduce; or matmul and on")}
}
