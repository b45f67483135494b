package envwire;

import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannelBuilder;
import io.grpc.Metadata;
import io.grpc.TlsChannelCredentials;
import java.io.File;
import java.io.IOException;

/** Tokens, and TLS as the ENVWIRE_CLIENT_* variables describe it. */
final class Credentials {
  private Credentials() {}

  static Metadata bearer(String token) {
    if (!token.matches("[!-~]*")) {
      throw EnvwireException.invalid("a token is printable ASCII with no spaces");
    }
    var headers = new Metadata();
    if (!token.isEmpty()) {
      headers.put(
          Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER), "Bearer " + token);
    }
    return headers;
  }

  static ManagedChannelBuilder<?> channelFromVariables(String target) {
    String ca = variable("CA");
    String cert = variable("CERT");
    String key = variable("KEY");
    String name = variable("SERVER_NAME");
    if ((ca + cert + key + name).isEmpty() && variable("TLS").matches("(?i)|0|false|no")) {
      return Grpc.newChannelBuilder(target, InsecureChannelCredentials.create());
    }
    if (cert.isEmpty() != key.isEmpty()) {
      throw EnvwireException.invalid(
          "set both ENVWIRE_CLIENT_CERT and ENVWIRE_CLIENT_KEY, or neither");
    }
    var tls = TlsChannelCredentials.newBuilder();
    try {
      if (!ca.isEmpty()) {
        tls.trustManager(new File(ca));
      }
      if (!cert.isEmpty()) {
        tls.keyManager(new File(cert), new File(key));
      }
    } catch (IOException problem) {
      throw EnvwireException.invalid(
          "cannot read a file that ENVWIRE_CLIENT_* names: " + problem.getMessage());
    }
    var channel = Grpc.newChannelBuilder(target, tls.build());
    return name.isEmpty() ? channel : channel.overrideAuthority(name);
  }

  private static String variable(String name) {
    return System.getenv().getOrDefault("ENVWIRE_CLIENT_" + name, "");
  }
}
