import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.MessageProperties;
import com.rabbitmq.client.ShutdownSignalException;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.List;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.TimeoutException;

/** Publishes or consumes orders, and moves to the next node when one fails. */
public final class Orders {
  private static final BufferedReader LINES = new BufferedReader(new InputStreamReader(System.in, UTF_8));
  private static String unconfirmed;

  private Orders() {}

  public static void main(String[] arguments) throws Exception {
    if (arguments.length < 2 || !List.of("publish", "consume").contains(arguments[0])) {
      System.err.println("usage: Orders publish|consume URL...");
      System.exit(2);
    }
    for (int attempt = 0; ; attempt++) {
      ConnectionFactory factory = new ConnectionFactory();
      factory.setUri(arguments[1 + attempt % (arguments.length - 1)]);
      // The client's own recovery does not send unconfirmed messages again.
      factory.setAutomaticRecoveryEnabled(false);
      try (Connection connection = factory.newConnection()) {
        Channel channel = connection.createChannel();
        channel.queueDeclare("orders", true, false, false, null);
        if (arguments[0].equals("publish")) {
          publish(channel);
        } else {
          consume(channel);
        }
        return;
      } catch (IOException | ShutdownSignalException | TimeoutException error) {
        System.err.println("trying the next node after: " + error);
        Thread.sleep(200);
      }
    }
  }

  private static void publish(Channel channel) throws IOException, InterruptedException {
    channel.confirmSelect();
    while (unconfirmed != null || (unconfirmed = LINES.readLine()) != null) {
      channel.basicPublish("", "orders", MessageProperties.PERSISTENT_BASIC, unconfirmed.getBytes(UTF_8));
      channel.waitForConfirmsOrDie();
      System.out.println(unconfirmed);
      unconfirmed = null;
    }
  }

  private static void consume(Channel channel) throws IOException, InterruptedException {
    BlockingQueue<ShutdownSignalException> ending = new ArrayBlockingQueue<>(1);
    channel.addShutdownListener(ending::offer);
    channel.basicQos(100);
    channel.basicConsume(
        "orders",
        (tag, delivery) -> {
          System.out.println(new String(delivery.getBody(), UTF_8));
          channel.basicAck(delivery.getEnvelope().getDeliveryTag(), false);
        },
        tag -> System.err.println("the queue was deleted"));
    throw ending.take();
  }
}
