// Uses a broker's queues, topics, selectors and subscriptions with go-amqp, and prints what it receives.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/Azure/go-amqp"
)

var (
	ctx      = context.Background()
	topic    = []string{"topic"}
	selector = []amqp.LinkFilter{amqp.NewSelectorFilter("n > 2")}
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func connect() (*amqp.Conn, *amqp.Session) {
	options := &amqp.ConnOptions{ContainerID: "go", SASLType: amqp.SASLTypePlain(os.Args[2], os.Args[3])}
	connection := must(amqp.Dial(ctx, "amqp://"+os.Args[1], options))
	return connection, must(connection.NewSession(ctx, nil))
}

func send(session *amqp.Session, address string, capabilities []string) {
	sender := must(session.NewSender(ctx, address, &amqp.SenderOptions{TargetCapabilities: capabilities}))
	for n := int32(1); n <= 4; n++ {
		check(sender.Send(ctx, &amqp.Message{
			Header:                &amqp.MessageHeader{Durable: true},
			ApplicationProperties: map[string]any{"n": n},
			Value:                 fmt.Sprint(n),
		}, nil))
	}
	check(sender.Close(ctx))
}

func report(step string, receiver *amqp.Receiver, count int) {
	words := []any{step + ":"}
	for range count {
		message := must(receiver.Receive(ctx, nil))
		words = append(words, message.Value)
		check(receiver.AcceptMessage(ctx, message))
	}
	fmt.Println(words...)
	check(receiver.Close(ctx))
}

func subscribe(session *amqp.Session) *amqp.Receiver {
	return must(session.NewReceiver(ctx, "orders", &amqp.ReceiverOptions{
		Name:               "audit",
		Filters:            selector,
		SourceCapabilities: topic,
		SourceDurability:   amqp.DurabilityUnsettledState,
		SourceExpiryPolicy: amqp.ExpiryPolicyNever,
	}))
}

func main() {
	connection, session := connect()
	send(session, "jobs", nil)
	report("selector", must(session.NewReceiver(ctx, "jobs", &amqp.ReceiverOptions{Filters: selector})), 2)
	report("queue", must(session.NewReceiver(ctx, "jobs", nil)), 2)

	everything := must(session.NewReceiver(ctx, "news", &amqp.ReceiverOptions{SourceCapabilities: topic}))
	chosen := must(session.NewReceiver(ctx, "news", &amqp.ReceiverOptions{SourceCapabilities: topic, Filters: selector}))
	send(session, "news", topic)
	report("topic", everything, 4)
	report("topic with selector", chosen, 2)

	subscribe(session)
	check(connection.Close())
	connection, session = connect()
	send(session, "orders", topic)
	report("subscription", subscribe(session), 2)
	check(connection.Close())
}
