/**
 * Plays episodes on an envwire server. Start with {@link envwire.Client#connect(String)}; the
 * generated messages and stubs are in {@code envwire.v1}.
 */
package envwire;
