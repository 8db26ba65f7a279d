package remote

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "convene/v1"
)

// stores keeps a client from failing over between daemons that do not serve the same objects, where each would grant
// the same slot. No daemon of a list is used before it has said which store it serves, nor while two differ.
type stores struct {
	ids sync.Map // The last answer of each *connection. Empty from a daemon that is too old to say.
}

// choose moves index on to a daemon that may be used, or else returns how the attempt has failed.
func (s *stores) choose(ctx context.Context, daemons []*connection, index int) (int, *status.Status) {
	if _, known := s.ids.Load(daemons[index]); len(daemons) == 1 || known && s.conflict(daemons) == nil {
		return index, nil
	}
	statuses := s.askAll(ctx, daemons)
	if conflict := s.conflict(daemons); conflict != nil {
		return index, conflict
	}
	for range daemons {
		if isAnswer(statuses[index]) {
			return index, nil
		}
		index = (index + 1) % len(daemons)
	}
	return index, statuses[index]
}

// askAll asks them all at once, so that a silent one costs no more than storeGrace.
func (s *stores) askAll(ctx context.Context, daemons []*connection) []*status.Status {
	ctx, cancel := context.WithTimeout(ctx, attemptLimit)
	defer cancel()
	statuses := make([]*status.Status, len(daemons))
	var askers sync.WaitGroup
	for index, daemon := range daemons {
		askers.Add(1)
		go func(index int, daemon *connection) {
			defer askers.Done()
			store, err := pb.NewObjectServiceClient(daemon).GetStore(ctx, &pb.GetStoreRequest{})
			if statuses[index] = status.Convert(err); isAnswer(statuses[index]) {
				s.ids.Store(daemon, store.GetId())
				time.AfterFunc(storeGrace, cancel)
			}
		}(index, daemon)
	}
	askers.Wait()
	return statuses
}

func (s *stores) conflict(daemons []*connection) *status.Status {
	var first *connection
	var firstID any
	for _, daemon := range daemons {
		switch id, known := s.ids.Load(daemon); {
		case !known || id == "":
		case first == nil:
			first, firstID = daemon, id
		case id != firstID:
			return status.Newf(codes.InvalidArgument, "the daemons at %s and %s do not serve the same objects; "+
				"list one, or put both on one etcd with one prefix", first.address.text, daemon.address.text)
		}
	}
	return nil
}
