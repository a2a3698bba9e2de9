// amqp091-go takes the steps of rabbit-clients.test.ts.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	amqp "github.com/rabbitmq/amqp091-go"
)

const replyTo = "amq.rabbitmq.reply-to"

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func get(channel *amqp.Channel, queue string) amqp.Delivery {
	message, _, err := channel.Get(queue, true)
	return must(message, err)
}

func main() {
	connection := must(amqp.Dial(os.Args[1]))
	channel := must(connection.Channel())
	check(channel.Confirm(false))
	publish := func(exchange, key string, message amqp.Publishing) {
		if !must(channel.PublishWithDeferredConfirm(exchange, key, exchange != "", false, message)).Wait() {
			panic("nacked")
		}
	}
	consume := func(queue string, autoAck bool) <-chan amqp.Delivery {
		return must(channel.Consume(queue, "", autoAck, false, false, false, nil))
	}

	in := get(channel, "inbox")
	fmt.Println("from 1.0:", string(in.Body), in.CorrelationId, in.Headers["n"])
	publish("", "outbox", amqp.Publishing{Body: bytes.Repeat(in.Body, 50_000), CorrelationId: in.CorrelationId, Headers: in.Headers})

	check(channel.ExchangeDeclare("events", "topic", false, false, false, false, nil))
	dead := must(channel.QueueDeclare("", false, false, true, false, nil)).Name
	must(channel.QueueDeclare("work", true, false, false, false, amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead}))
	check(channel.QueueBind("work", "eu.*", "events", false, nil))
	returns := channel.NotifyReturn(make(chan amqp.Return, 1))
	for n, key := range []string{"eu.a", "us.a", "eu.b"} {
		publish("events", key, amqp.Publishing{Body: fmt.Append(nil, n+1), DeliveryMode: amqp.Persistent})
	}
	returned := <-returns
	fmt.Println("returned:", string(returned.Body), returned.ReplyCode)

	check(channel.Qos(1, 0, false))
	work := consume("work", false)
	first := <-work
	fmt.Printf("prefetch: %s, %d waiting\n", first.Body, must(channel.QueueDeclarePassive("work", true, false, false, false, nil)).Messages)
	check(first.Nack(false, true))
	again := <-work
	fmt.Println("requeued:", string(again.Body), again.Redelivered)
	check(again.Ack(false))
	check((<-work).Reject(false))
	letter := <-consume(dead, true)
	death := letter.Headers["x-death"].([]any)[0].(amqp.Table)
	fmt.Println("dead letter:", string(letter.Body), death["reason"], death["count"].(int64))

	replies := consume(replyTo, true)
	publish("", "work", amqp.Publishing{Body: []byte("ping"), ReplyTo: replyTo})
	request := <-work
	publish("", request.ReplyTo, amqp.Publishing{Body: []byte("pong")})
	check(request.Ack(false))
	fmt.Println("reply:", string((<-replies).Body))

	cancellations := channel.NotifyCancel(make(chan string, 1))
	must(channel.QueueDelete("work", false, false, false))
	if <-cancellations == request.ConsumerTag {
		fmt.Println("cancelled")
	}

	var refusal *amqp.Error
	if _, err := channel.QueueDeclarePassive("work", true, false, false, false, nil); errors.As(err, &refusal) {
		fmt.Println("error:", refusal.Code)
	}

	channel = must(connection.Channel())
	must(channel.QueueDeclare("ledger", true, false, false, false, nil))
	check(channel.Tx())
	check(channel.Publish("", "ledger", false, false, amqp.Publishing{Body: []byte("undone")}))
	check(channel.TxRollback())
	check(channel.Publish("", "ledger", false, false, amqp.Publishing{Body: []byte("done")}))
	check(channel.TxCommit())
	fmt.Println("committed:", string(get(channel, "ledger").Body))
	check(connection.Close())
}
