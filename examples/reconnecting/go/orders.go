// Publishes or consumes orders, and moves to the next node when one fails.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func publisher() func(*amqp.Channel) error {
	lines := bufio.NewScanner(os.Stdin)
	unconfirmed := false
	return func(channel *amqp.Channel) error {
		if err := channel.Confirm(false); err != nil {
			return err
		}
		confirms := channel.NotifyPublish(make(chan amqp.Confirmation, 1))
		for unconfirmed || lines.Scan() {
			unconfirmed = true
			order := amqp.Publishing{Body: lines.Bytes(), DeliveryMode: amqp.Persistent}
			if err := channel.PublishWithContext(context.Background(), "", "orders", false, false, order); err != nil {
				return err
			}
			if confirm := <-confirms; !confirm.Ack {
				return errors.New("the order was not confirmed")
			}
			unconfirmed = false
			fmt.Println(lines.Text())
		}
		if err := lines.Err(); err != nil {
			log.Fatal(err)
		}
		return nil
	}
}

func consume(channel *amqp.Channel) error {
	if err := channel.Qos(100, 0, false); err != nil {
		return err
	}
	deliveries, err := channel.Consume("orders", "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	for delivery := range deliveries {
		fmt.Println(string(delivery.Body))
		if err := delivery.Ack(false); err != nil {
			return err
		}
	}
	return errors.New("the deliveries ended")
}

func workOn(url string, work func(*amqp.Channel) error) error {
	connection, err := amqp.Dial(url)
	if err != nil {
		return err
	}
	defer connection.Close()
	channel, err := connection.Channel()
	if err != nil {
		return err
	}
	if _, err := channel.QueueDeclare("orders", true, false, false, false, nil); err != nil {
		return err
	}
	return work(channel)
}

func main() {
	roles := map[string]func(*amqp.Channel) error{"publish": publisher(), "consume": consume}
	if len(os.Args) < 3 || roles[os.Args[1]] == nil {
		log.Fatal("usage: orders publish|consume URL...")
	}
	work, urls := roles[os.Args[1]], os.Args[2:]
	for attempt := 0; ; attempt++ {
		err := workOn(urls[attempt%len(urls)], work)
		if err == nil {
			return
		}
		log.Println("trying the next node after:", err)
		time.Sleep(200 * time.Millisecond)
	}
}
