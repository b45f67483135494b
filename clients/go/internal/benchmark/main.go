// Benchmark plays the workload of benchmarks/workload.py, and prints what it saw as JSON.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"os"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"envwire.invalid/envwire"
	pb "envwire.invalid/envwire/envwirepb"
)

type tally struct {
	mu         sync.Mutex
	Steps      int     `json:"steps"`
	Characters int     `json:"characters"`
	Reward     float64 `json:"reward"`
	Rate       float64 `json:"rate"`
}

func (t *tally) add(result *pb.StepResponse) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.Steps++
	t.Characters += utf8.RuneCountInString(result.Observation.Text)
	t.Reward += result.Reward
}

func main() {
	target := flag.String("target", "127.0.0.1:50051", "the server")
	episodes := flag.Int("episodes", 1, "how many are played at once")
	length := flag.Duration("for", time.Minute, "how long new episodes are started")
	first := flag.Uint64("first-seed", 0, "the first seed")
	count := flag.Uint64("seeds", 1<<32, "the most seeds to play")
	flag.Parse()

	ctx := context.Background()
	client := must(envwire.Connect(*target))
	defer client.Close()
	must(client.Environments(ctx))

	var (
		seen    tally
		taken   atomic.Uint64
		players sync.WaitGroup
	)
	started := time.Now()
	for range *episodes {
		players.Go(func() {
			for n := taken.Add(1); n <= *count && time.Since(started) < *length; n = taken.Add(1) {
				// JSON is the Python client's default, so the server does the same work for both.
				episode := must(client.Reset(ctx, &pb.ResetRequest{
					Environment: "triage", Task: "hard", Seed: new(*first + n - 1), Encoding: pb.Encoding_ENCODING_JSON,
				}))
				for _, action := range flag.Args() {
					seen.add(must(episode.Step(ctx, action)))
				}
			}
		})
	}
	players.Wait()
	seen.Rate = float64(seen.Steps) / time.Since(started).Seconds()
	json.NewEncoder(os.Stdout).Encode(&seen)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
