// Example plays a triage episode and solves a git task, with typed messages.
//
//	go run ./example [host:port]
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"envwire.invalid/envwire"
	pb "envwire.invalid/envwire/envwirepb"
)

func main() {
	target := "127.0.0.1:50051"
	if len(os.Args) > 1 {
		target = os.Args[1]
	}
	if err := play(context.Background(), target); err != nil {
		log.Fatal(err)
	}
}

func play(ctx context.Context, target string) error {
	client, err := envwire.Connect(target)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := triage(ctx, client); err != nil {
		return err
	}
	return revertRegression(ctx, client)
}

func triage(ctx context.Context, client *envwire.Client) error {
	episode, err := client.Reset(ctx, &pb.ResetRequest{Environment: "triage", Task: "easy", Seed: new(uint64(7))})
	if err != nil {
		return err
	}
	defer episode.Close()

	read, err := episode.StepTriage(ctx, &pb.TriageAction{Tool: &pb.TriageAction_ReadBody{}})
	if err != nil {
		return err
	}
	fmt.Println(read.GetObservation().GetTriage().GetBugReport().GetBody())
	answer := &pb.TriageAction_Submit{Priority: "P1"}
	if _, err := episode.StepTriage(ctx, &pb.TriageAction{Tool: &pb.TriageAction_Submit_{Submit: answer}}); err != nil {
		return err
	}
	fmt.Printf("triage: %.2f\n", episode.TotalReward())
	return nil
}

func revertRegression(ctx context.Context, client *envwire.Client) error {
	episode, err := client.Reset(ctx, &pb.ResetRequest{Environment: "git", Task: "revert-regression"})
	if err != nil {
		return err
	}
	defer episode.Close()
	git := func(command string) (string, error) {
		result, err := episode.StepGit(ctx, &pb.GitAction{Tool: &pb.GitAction_ExecuteGitCommand_{
			ExecuteGitCommand: &pb.GitAction_ExecuteGitCommand{Command: command},
		}})
		return result.GetObservation().GetGit().GetOutput(), err
	}

	// The instructions begin with the name of the setting that was changed.
	setting, _, _ := strings.Cut(episode.Observation().GetText(), " ")
	commit, err := git("log -1 --format=%h -G ^" + setting + " -- settings.cfg")
	if err != nil {
		return err
	}
	if _, err := git("revert " + commit); err != nil {
		return err
	}
	if _, err := episode.StepGit(ctx, &pb.GitAction{Tool: &pb.GitAction_Submit_{}}); err != nil {
		return err
	}
	fmt.Printf("git: %.2f\n", episode.TotalReward())
	return nil
}
