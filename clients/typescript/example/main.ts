// Plays a triage episode and solves a git task, with typed messages.
//
//   npm run example [-- host:port]

import { type Client, connect } from "envwire";

async function triage(client: Client): Promise<number> {
  await using episode = await client.reset({ environment: "triage", task: "easy", seed: 7n });
  const { observation } = await episode.stepTriage({ tool: { case: "readBody", value: {} } });
  if (observation.payload.case === "triage") console.log(observation.payload.value.bugReport?.body);
  await episode.stepTriage({ tool: { case: "submit", value: { priority: "P1" } } });
  return episode.totalReward;
}

async function revertRegression(client: Client): Promise<number> {
  await using episode = await client.reset({ environment: "git", task: "revert-regression" });
  async function git(command: string): Promise<string> {
    const result = await episode.stepGit({
      tool: { case: "executeGitCommand", value: { command } },
    });
    const { payload } = result.observation;
    return payload.case === "git" ? payload.value.output : "";
  }

  // The instructions begin with the name of the setting that was changed.
  const [setting] = episode.observation.text.split(" ");
  const commit = await git(`log -1 --format=%h -G ^${setting} -- settings.cfg`);
  await git(`revert ${commit}`);
  await episode.stepGit({ tool: { case: "submit", value: {} } });
  return episode.totalReward;
}

await using client = connect(process.argv[2]);
console.log(`triage: ${(await triage(client)).toFixed(2)}`);
console.log(`git: ${(await revertRegression(client)).toFixed(2)}`);
