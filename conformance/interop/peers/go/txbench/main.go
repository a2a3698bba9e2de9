// The benchmark's transactions over 0-9-1. It does the work of tools/bench/workers/linkwire.ts, and must change with it.
// Arguments: URL, queue, body bytes, messages in a transaction, clients, milliseconds.
package main

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const credit, maxBacklog = 1000, 5000

var received atomic.Int64

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func idOf(n int32) string { return "message-" + strconv.Itoa(int(n)) }

// A token in room stands for a message that is in the broker.
func publish(channel *amqp.Channel, queue string, body []byte, batch int32, room chan struct{}) {
	check(channel.Tx())
	for n := int32(0); ; n++ {
		room <- struct{}{}
		headers := amqp.Table{"region": "eu-west", "kind": "order.created", "n": n}
		message := amqp.Publishing{DeliveryMode: amqp.Persistent, MessageId: idOf(n), Headers: headers, Body: body}
		check(channel.Publish("", queue, false, false, message))
		if (n+1)%batch == 0 {
			check(channel.TxCommit())
		}
	}
}

func consume(channel *amqp.Channel, queue string, body []byte, room chan struct{}) {
	check(channel.Qos(credit, 0, false))
	n := int32(0)
	for delivery := range must(channel.Consume(queue, "", false, false, false, false, nil)) {
		if delivery.MessageId != idOf(n) || delivery.Headers["n"] != n || !bytes.Equal(delivery.Body, body) {
			log.Fatalf("Message %d is wrong or out of order.", n)
		}
		check(delivery.Ack(false))
		n++
		received.Add(1)
		<-room
	}
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

func main() {
	number := func(index int) int { return must(strconv.Atoi(os.Args[index])) }
	url, body, batch, clients := os.Args[1], bytes.Repeat([]byte("a"), number(3)), number(4), number(5)
	duration := time.Duration(number(6)) * time.Millisecond
	for client := range clients {
		queue := fmt.Sprintf("%s-%d", os.Args[2], client)
		from, to := must(must(amqp.Dial(url)).Channel()), must(must(amqp.Dial(url)).Channel())
		must(to.QueueDeclare(queue, true, false, false, false, nil))
		room := make(chan struct{}, maxBacklog/clients+batch)
		go consume(to, queue, body, room)
		go publish(from, queue, body, int32(batch), room)
	}

	time.Sleep(duration / 5)
	fmt.Println("measuring")
	start, messages, cpu := time.Now(), received.Load(), cpuSeconds()
	time.Sleep(duration * 4 / 5)
	fmt.Printf("{\"messages\":%d,\"seconds\":%f,\"cpuSeconds\":%f}\n",
		received.Load()-messages, time.Since(start).Seconds(), cpuSeconds()-cpu)
	select {}
}
