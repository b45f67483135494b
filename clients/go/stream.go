package envwire

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"envwire.invalid/envwire/envwirepb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// Small enough that several messages are in flight, so that both ends work at once.
	maxMergedCalls  = 128
	maxMessageBytes = 4 << 20
	// While this many other calls keep the server busy, a message lingers to fill up. Goroutines
	// would otherwise split batches ever smaller, and the server pays by the message.
	busyCalls = 16
	// It waits for less time than the server needs for those calls.
	lingerPerCall = 25 * time.Microsecond
	maxLinger     = 4 * time.Millisecond
	// The header with which the server accepts a stream.
	versionHeader = "envwire-version"
)

type (
	request = envwirepb.StreamRequest_Item
	reply   = envwirepb.StreamResponse_Item
)

// A stream merges calls into the messages of one gRPC stream, until that breaks.
type stream struct {
	outbox   chan []byte
	accepted atomic.Bool
	broken   chan struct{}
	failure  *Error // Set before broken is closed.

	mu      sync.Mutex
	waiting map[uint64]chan *reply
}

func newStream() *stream {
	return &stream{
		outbox:  make(chan []byte, 4*maxMergedCalls),
		broken:  make(chan struct{}),
		waiting: map[uint64]chan *reply{},
	}
}

// exchange sends a serialised batch of one. It gives nil if the stream breaks or ctx ends first.
func (s *stream) exchange(ctx context.Context, id uint64, message []byte) *reply {
	answer := make(chan *reply, 1)
	s.mu.Lock()
	s.waiting[id] = answer
	s.mu.Unlock()

	for outbox := s.outbox; ; outbox = nil {
		select {
		case outbox <- message:
			continue
		case item := <-answer:
			return item
		case <-s.broken:
		case <-ctx.Done():
		}
		if s.claim(id) == nil {
			return <-answer
		}
		return nil
	}
}

// claim settles the race between a reply and its caller's leaving: only the first gets the channel.
func (s *stream) claim(id uint64) chan *reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	answer := s.waiting[id]
	delete(s.waiting, id)
	return answer
}

// run carries the stream until it breaks. Replies whose callers have left go to unclaimed.
func (s *stream) run(ctx context.Context, stub envwirepb.EnvironmentServiceClient, connectTimeout time.Duration, unclaimed func(*reply)) *Error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	patience := time.AfterFunc(connectTimeout, cancel)
	defer patience.Stop()

	call, err := stub.Stream(ctx)
	if err == nil {
		go s.send(call)
		if header, _ := call.Header(); len(header.Get(versionHeader)) > 0 {
			s.accepted.Store(patience.Stop())
		}
		err = s.receive(call, unclaimed)
	}
	switch {
	case ctx.Err() != nil:
		return explain(status.Errorf(codes.Unavailable, "no answer in %s", connectTimeout), nil)
	case call == nil:
		return explain(err, nil)
	}
	return explain(err, call.Trailer())
}

func (s *stream) receive(call envwirepb.EnvironmentService_StreamClient, unclaimed func(*reply)) error {
	for {
		response, err := call.Recv()
		if err != nil {
			return err
		}
		for _, item := range response.Items {
			if answer := s.claim(item.Id); answer != nil {
				answer <- item
			} else {
				unclaimed(item)
			}
		}
	}
}

func (s *stream) send(call envwirepb.EnvironmentService_StreamClient) {
	var batch, next []byte
	for {
		if next == nil {
			select {
			case next = <-s.outbox:
			case <-s.broken:
				return
			}
		}
		batch, next = s.merge(next)
		// Serialised batches, joined end to end, are the batch of them all.
		var message envwirepb.StreamRequest
		message.ProtoReflect().SetUnknown(batch)
		if call.Send(&message) != nil {
			return
		}
	}
}

// merge joins first with whatever else is waiting, and also gives a call that did not fit.
func (s *stream) merge(first []byte) (batch, leftOver []byte) {
	batch = append(batch, first...)
	var lingering <-chan time.Time
	for merged := 1; merged < maxMergedCalls; merged++ {
		if len(s.outbox) == 0 {
			// Callers that were answered together are about to send their next calls.
			runtime.Gosched()
		}
		if len(s.outbox) == 0 {
			others := s.unanswered() - merged
			if others < busyCalls {
				break
			}
			if lingering == nil {
				lingering = time.After(min(time.Duration(others)*lingerPerCall, maxLinger))
			}
		}
		select {
		case next := <-s.outbox:
			if len(batch)+len(next) > maxMessageBytes {
				return batch, next
			}
			batch = append(batch, next...)
		case <-lingering:
			return batch, nil
		}
	}
	return batch, nil
}

func (s *stream) unanswered() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.waiting)
}
