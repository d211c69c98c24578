package wire

import (
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	"ape/profile"
)

// Payload is a value of a type that this package need not know: the arguments of a task, or its result.
type Payload struct {
	// Type is the name of the Go type, which also names a task.
	Type  string
	Value json.RawMessage
}

// Pack panics if JSON cannot hold the value.
func Pack[T any](value T) Payload {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return Payload{reflect.TypeFor[T]().String(), text}
}

// Unpack returns the value in a payload, if that is a T.
func Unpack[T any](p Payload) (value T, ok bool) {
	ok = p.Type == reflect.TypeFor[T]().String() && json.Unmarshal(p.Value, &value) == nil
	return value, ok
}

// ResultOf is the result of a task. It is zero if the task ended without one.
func ResultOf[T any](reply Reply) T {
	result, _ := Unpack[T](reply.Result)
	return result
}

// Handler does one kind of task, and fills in its last reply. It ignores the other kinds.
type Handler func(args Payload, last *Reply) (handled bool, err error)

// Handle makes the handler for tasks whose arguments are a T.
func Handle[T any](do func(T, *Reply) error) Handler {
	return func(args Payload, last *Reply) (bool, error) {
		if value, ok := Unpack[T](args); ok {
			return true, do(value, last)
		}
		return false, nil
	}
}

// Dispatch has the right handler do a task, and returns the task's last reply.
func Dispatch(handlers []Handler, id uint64, args Payload) (Reply, error) {
	last := Reply{ID: id, Done: true}
	for _, handler := range handlers {
		if handled, err := handler(args, &last); handled {
			return last, err
		}
	}
	return last, fmt.Errorf("there is no task %s", args.Type)
}

// Sink is the sample.Sink of the task with an ID. It drops errors, since a process whose agent is gone soon exits.
type Sink struct {
	Agent *Server
	ID    uint64
}

// Expect tells the agent how long to wait for the next reply.
func (s Sink) Expect(busy time.Duration) { _ = s.Agent.Send(Reply{ID: s.ID, Expect: busy}) }

// Record sends a record at once, and a timing with the time on this host.
func (s Sink) Record(record profile.Record) {
	if timing, ok := record.(profile.Timing); ok {
		timing.Time = time.Now()
		record = timing
	}
	_ = s.Agent.Send(Reply{ID: s.ID, Records: profile.Records{record}})
}
