package envwire;

import io.grpc.ChannelCredentials;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannelBuilder;
import io.grpc.Metadata;
import io.grpc.TlsChannelCredentials;
import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;

/** Tokens, and TLS as the ENVWIRE_CLIENT_* variables describe it. */
final class Credentials {
  private Credentials() {}

  static Metadata bearer(String token) {
    if (!token.matches("[!-~]{0,1024}")) {
      throw EnvwireException.invalid(
          "a token is up to 1,024 printable ASCII characters, with no spaces");
    }
    var headers = new Metadata();
    if (!token.isEmpty()) {
      headers.put(
          Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER), "Bearer " + token);
    }
    return headers;
  }

  static ManagedChannelBuilder<?> channel(String target, ChannelCredentials credentials) {
    try {
      return Grpc.newChannelBuilder(target, credentials);
    } catch (RuntimeException problem) {
      // gRPC reports a PEM file that it cannot parse with an internal exception.
      throw EnvwireException.invalid(
          hasOldKey(credentials)
              ? "Java reads only PKCS #8 keys; convert the client's key with: "
                  + "openssl pkcs8 -topk8 -nocrypt -in old.key -out new.key"
              : "cannot connect to \"" + target + "\": " + problem.getMessage());
    }
  }

  private static boolean hasOldKey(ChannelCredentials credentials) {
    return credentials instanceof TlsChannelCredentials tls
        && tls.getPrivateKey() != null
        && new String(tls.getPrivateKey(), StandardCharsets.US_ASCII)
            .matches("(?s).*BEGIN (RSA|EC) PRIVATE KEY.*");
  }

  static ManagedChannelBuilder<?> channelFromVariables(String target) {
    String ca = variable("CA");
    String cert = variable("CERT");
    String key = variable("KEY");
    String name = variable("SERVER_NAME");
    if ((ca + cert + key + name).isEmpty() && variable("TLS").matches("(?i)|0|false|no")) {
      return channel(target, InsecureChannelCredentials.create());
    }
    if (cert.isEmpty() != key.isEmpty()) {
      throw EnvwireException.invalid(
          "set both ENVWIRE_CLIENT_CERT and ENVWIRE_CLIENT_KEY, or neither");
    }
    if ((ca + cert + key).contains("-----BEGIN")) {
      throw EnvwireException.invalid("set ENVWIRE_CLIENT_* to paths, not to PEM text");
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
    var channel = channel(target, tls.build());
    return name.isEmpty() ? channel : channel.overrideAuthority(name);
  }

  private static String variable(String name) {
    return System.getenv().getOrDefault("ENVWIRE_CLIENT_" + name, "");
  }
}
