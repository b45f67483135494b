import envwire.Client;
import envwire.Episode;
import envwire.v1.GitAction;
import envwire.v1.ResetRequest;
import envwire.v1.TriageAction;
import java.util.Locale;

/**
 * Plays a triage episode and solves a git task, with typed messages.
 *
 * <pre>mvn -q test-compile exec:java [-Dexec.args=host:port]</pre>
 */
public final class Example {
  public static void main(String[] arguments) {
    try (Client client = Client.connect(arguments.length > 0 ? arguments[0] : "127.0.0.1:50051")) {
      System.out.printf(Locale.ROOT, "triage: %.2f%n", triage(client));
      System.out.printf(Locale.ROOT, "git: %.2f%n", revertRegression(client));
    }
  }

  private static double triage(Client client) {
    var request = ResetRequest.newBuilder().setEnvironment("triage").setTask("easy").setSeed(7);
    try (Episode episode = client.reset(request.build())) {
      episode.step(
          TriageAction.newBuilder().setReadBody(TriageAction.Investigate.newBuilder()).build());
      System.out.println(episode.observation().getTriage().getBugReport().getBody());
      var answer = TriageAction.Submit.newBuilder().setPriority("P1");
      episode.step(TriageAction.newBuilder().setSubmit(answer).build());
      return episode.totalReward();
    }
  }

  private static double revertRegression(Client client) {
    var request = ResetRequest.newBuilder().setEnvironment("git").setTask("revert-regression");
    try (Episode episode = client.reset(request.build())) {
      // The instructions begin with the name of the setting that was changed.
      String setting = episode.observation().getText().split(" ")[0];
      String commit = git(episode, "log -1 --format=%h -G ^" + setting + " -- settings.cfg");
      git(episode, "revert " + commit);
      episode.step(GitAction.newBuilder().setSubmit(GitAction.Submit.newBuilder()).build());
      return episode.totalReward();
    }
  }

  private static String git(Episode episode, String command) {
    var execute = GitAction.ExecuteGitCommand.newBuilder().setCommand(command);
    var result = episode.step(GitAction.newBuilder().setExecuteGitCommand(execute).build());
    return result.getObservation().getGit().getOutput();
  }
}
