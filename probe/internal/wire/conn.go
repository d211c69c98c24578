// Package wire holds the messages between the controller, its agents and their ranks and workers.
//
// The controller sends an Order. It gets back any number of replies with the same ID,
// the last of them marked Done. Both ends are the same build, so nothing here is a promise.
package wire

import (
	"encoding/json"
	"io"
	"sync"
)

// Conn sends messages of one type and receives another. Send is safe for concurrent use.
type Conn[In, Out Order | Reply] struct {
	decoder *json.Decoder
	mu      sync.Mutex
	encoder *json.Encoder
}

// Client is the end that gives orders.
type Client = Conn[Reply, Order]

// Server is the end that carries them out.
type Server = Conn[Order, Reply]

// NewClient gives orders over stream.
func NewClient(stream io.ReadWriter) *Client {
	return &Client{decoder: json.NewDecoder(stream), encoder: json.NewEncoder(stream)}
}

// NewServer takes orders from in and answers on out.
func NewServer(in io.Reader, out io.Writer) *Server {
	return &Server{decoder: json.NewDecoder(in), encoder: json.NewEncoder(out)}
}

// Send writes one message.
func (c *Conn[In, Out]) Send(message Out) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.encoder.Encode(message)
}

// Receive waits for the next message.
func (c *Conn[In, Out]) Receive() (In, error) {
	var message In
	err := c.decoder.Decode(&message)
	return message, err
}
