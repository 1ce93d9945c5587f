# The dev split. docs/reference/formats.md explains the fields.

# One call, signed in.
- id: snooze-alarm
  call: phone.create_alarm
  also: {enabled: true}
  wrong: {time: "03:00"}
  variants:
    - say: Wake me at 9:30 am every Sunday, with a snooze of 20 minutes.
      with: {time: "09:30", repeat_days: [sunday], snooze_minutes: 20}
    - say: I nap before my night shifts. Create an alarm for 8:45 pm on Wednesdays and Fridays that snoozes for 5 minutes.
      with: {time: "20:45", repeat_days: [wednesday, friday], snooze_minutes: 5}
    - say: To end my Saturday nap I want a weekly alarm at 4 pm, with a 10-minute snooze.
      with: {time: "16:00", repeat_days: [saturday], snooze_minutes: 10}
- id: answer-advert
  call: phone.send_text_message
  wrong: {phone_number: "3125550113"}
  variants:
    - say: Someone at 312-555-0179 is selling a bike. Text them "Is the bike still for sale".
      with: {phone_number: "3125550179", message: Is the bike still for sale}
    - say: Send the text "I can collect the desk tonight" to (312) 555-0180.
      with: {phone_number: "3125550180", message: I can collect the desk tonight}
    - say: The ad says to text 312 555 0191. Write "I will take the lamp" to that number.
      with: {phone_number: "3125550191", message: I will take the lamp}
- id: card-contact
  call: phone.add_contact
  wrong: {home_address: 1 Nowhere Road}
  variants:
    - say: For my holiday cards, add the contact Dora Quill, relationship "aunt". She lives at 12 Elm Street, and has the number 3125550104 and the email dora@example.com.
      with: {first_name: Dora, last_name: Quill, phone_number: "3125550104", email: dora@example.com, relationships: [aunt], home_address: 12 Elm Street}
    - say: "New contact: Eli Stone, 3125550105, eli@example.com, home address 80 Lake Avenue, relationship uncle."
      with: {first_name: Eli, last_name: Stone, phone_number: "3125550105", email: eli@example.com, relationships: [uncle], home_address: 80 Lake Avenue}
    - say: Fay Moreno (fay@example.com, 3125550106) has moved to 5 Birch Lane. Add her to my phone as a classmate, with that home address.
      with: {first_name: Fay, last_name: Moreno, phone_number: "3125550106", email: fay@example.com, relationships: [classmate], home_address: 5 Birch Lane}
- id: inbox-chore
  call: todoist.create_task
  wrong: {duration: 7}
  variants:
    - say: Put "Clean the oven" in my Todoist inbox as a low priority task that takes 45 minutes.
      with: {project_id: 0, title: Clean the oven, priority: low, duration: 45, duration_unit: minutes}
    - say: The leak can't wait. Add "Fix the sink" to my inbox on Todoist at the highest priority, with a duration of 1 hour.
      with: {project_id: 0, title: Fix the sink, priority: high, duration: 1, duration_unit: hours}
    - say: 'Todoist inbox task: "Paint the fence". Duration: 2 days. Priority: Low.'
      with: {project_id: 0, title: Paint the fence, priority: low, duration: 2, duration_unit: days}
- id: described-project
  call: todoist.create_project
  wrong: {color: charcoal}
  variants:
    - say: Set up a red project named "Hiring" in Todoist, described as "Find two engineers".
      with: {name: Hiring, color: red, description: Find two engineers}
    - say: 'Add a Todoist project for work. Name: "Audit". Color: Yellow. Description: "Gather the statements".'
      with: {name: Audit, color: yellow, description: Gather the statements}
    - say: I need a "Launch" project on Todoist, in Green, whose description is "Ship by autumn".
      with: {name: Launch, color: green, description: Ship by autumn}
- id: quiet-payment
  call: venmo.create_transaction
  wrong: {private: false}
  variants:
    - say: Privately send $40 to rosa.amato@example.com on Venmo.
      with: {receiver_email: rosa.amato@example.com, amount: 40, private: true}
    - say: I'm lending ken.ito@example.com seventy dollars. Venmo it to him, and keep the payment private.
      with: {receiver_email: ken.ito@example.com, amount: 70, private: true}
    - say: Make a private Venmo payment of $22.75 to luis.prado@example.com.
      with: {receiver_email: luis.prado@example.com, amount: 22.75, private: true}
- id: night-volume
  call: spotify.set_volume
  wrong: {volume: 4}
  variants:
    - say: The baby is asleep. Bring Spotify down to 20% of full volume.
      with: {volume: 2}
    - say: It's late, so turn the volume on Spotify all the way down, to silence.
      with: {volume: 0}
    - say: I'm going to bed. Lower my Spotify volume to 10 percent of the maximum.
      with: {volume: 1}
- id: pinned-reminder
  call: simple_note.create_note
  wrong: {pinned: false}
  variants:
    - say: Create a pinned note titled "Locker" with the text "Third row, number 41".
      with: {title: Locker, content: "Third row, number 41", pinned: true}
    - say: Write "Bins go out on Sunday" in a new Simple Note note called "Bins", and pin it.
      with: {title: Bins, content: Bins go out on Sunday, pinned: true}
    - say: 'I keep forgetting this, so pin it as a new note. Title: "Tires". Text: "Inflate to 34 psi".'
      with: {title: Tires, content: Inflate to 34 psi, pinned: true}
- id: trip-folder
  call: file_system.create_directory
  wrong: {directory_path: ~/other}
  variants:
    - say: I have no trips folder so far. Make ~/pictures/trips/rome for my photos.
      with: {directory_path: ~/pictures/trips/rome, recursive: true}
    - say: Give me a folder "alaska" inside a new folder "videos" in my home directory.
      with: {directory_path: ~/videos/alaska, recursive: true}
    - say: Add a folder called "itineraries" at the top of my home directory.
      with: {directory_path: ~/itineraries}
- id: notice-file
  call: file_system.create_file
  wrong: {content: Nothing}
  variants:
    - say: My file ~/documents/status.txt is stale. Make its whole text "Away until Monday".
      with: {file_path: ~/documents/status.txt, content: Away until Monday, overwrite: true}
    - say: I have moved. Write "9 Canal Street" over the contents of address.txt, in the documents folder of my home directory.
      with: {file_path: ~/documents/address.txt, content: 9 Canal Street, overwrite: true}
    - say: In my home directory, create signature.txt containing "Best wishes from Felix".
      with: {file_path: ~/signature.txt, content: Best wishes from Felix}
- id: name-photo
  call: file_system.move_file
  wrong: {destination_file_path: ~/pictures/other.jpg}
  variants:
    - say: Move ~/desktop/img001.jpg to the folder ~/pictures/family, and call it reunion.jpg.
      with: {source_file_path: ~/desktop/img001.jpg, destination_file_path: ~/pictures/family/reunion.jpg}
    - say: The photo img002.jpg in ~/desktop is of my dog. Move it into ~/pictures/pets under the name rex.jpg.
      with: {source_file_path: ~/desktop/img002.jpg, destination_file_path: ~/pictures/pets/rex.jpg}
    - say: Within my home directory, move scan7.png out of desktop and into pictures/art, renamed to sketch.png.
      with: {source_file_path: ~/desktop/scan7.png, destination_file_path: ~/pictures/art/sketch.png}
- id: scheduled-reminder
  call: gmail.create_draft
  wrong: {scheduled_send_at: "2023-12-01|01:00:00"}
  variants:
    - say: Have Gmail send hana.brook@example.com and edith.snow@example.com the message "Slides are due today", subject "Slides", on May 25, 2023 at 8 am.
      with: {recipient_email_addresses: [hana.brook@example.com, edith.snow@example.com], subject: Slides, body: Slides are due today, scheduled_send_at: "2023-05-25|08:00:00"}
    - say: Write one email to ken.ito@example.com and luis.prado@example.com, titled "Rehearsal" and saying "Bring your amps". Schedule it for 5:30 pm on 7 June 2023.
      with: {recipient_email_addresses: [ken.ito@example.com, luis.prado@example.com], subject: Rehearsal, body: Bring your amps, scheduled_send_at: "2023-06-07|17:30:00"}
    - say: 'Queue a reminder email for June 10, 2023 at 11 am. To: rosa.amato@example.com, bruno.amato@example.com. Subject: "Lunch". Body: "The table is booked".'
      with: {recipient_email_addresses: [rosa.amato@example.com, bruno.amato@example.com], subject: Lunch, body: The table is booked, scheduled_send_at: "2023-06-10|11:00:00"}
- id: friend-paid
  call: splitwise.record_expense
  wrong: {paid_amount: 6}
  variants:
    - say: luis.prado@example.com paid $80 for "Internet", which he and I (felix.amato@example.com) share equally. Log it in Splitwise.
      with: {description: Internet, paid_amount: 80, payer_email: luis.prado@example.com, debtor_emails: [luis.prado@example.com, felix.amato@example.com]}
    - say: Add "Studio hire" to Splitwise. ken.ito@example.com paid the $90, to be split evenly among him, edith.snow@example.com and me, felix.amato@example.com.
      with: {description: Studio hire, paid_amount: 90, payer_email: ken.ito@example.com, debtor_emails: [ken.ito@example.com, edith.snow@example.com, felix.amato@example.com]}
    - say: My sister, rosa.amato@example.com, covered "Gas" for $54, and half of that is mine. Enter the whole expense on Splitwise, where I am felix.amato@example.com.
      with: {description: Gas, paid_amount: 54, payer_email: rosa.amato@example.com, debtor_emails: [rosa.amato@example.com, felix.amato@example.com]}
- id: secret-playlist
  call: spotify.create_playlist
  wrong: {is_public: true}
  variants:
    - say: Make me a private playlist on Spotify titled "Guilty Pleasures".
      with: {title: Guilty Pleasures, is_public: false}
    - say: Add a Spotify playlist, "Shower Songs", that nobody else can see.
      with: {title: Shower Songs, is_public: false}
    - say: I need a new playlist called "Rough Demos" on Spotify. It must not be public.
      with: {title: Rough Demos, is_public: false}

# Dependent calls, signed in.
- id: pay-by-name
  call: venmo.create_transaction
  code: |
    contact = apis.phone.search_contacts(query=$name)[0]
    apis.venmo.create_transaction(receiver_email=contact["email"], amount=$amount)
  wrong: {name: Bruno Amato}
  variants:
    - say: Venmo $15 to Ken Ito. His email is in my phone contacts.
      given: {name: Ken Ito}
      with: {receiver_email: ken.ito@example.com, amount: 15}
    - say: Find Edith Snow in my phone's contacts and send her $9 on Venmo.
      given: {name: Edith Snow}
      with: {receiver_email: edith.snow@example.com, amount: 9}
    - say: I owe my phone contact Luis Prado $64. Pay him with Venmo.
      given: {name: Luis Prado}
      with: {receiver_email: luis.prado@example.com, amount: 64}
- id: alarm-days
  call: phone.update_alarm
  code: |
    alarm = next(a for a in apis.phone.show_alarms() if a["label"] == $label)
    apis.phone.update_alarm(alarm_id=alarm["alarm_id"], repeat_days=$repeat_days)
  wrong: {label: Dog walk}
  variants:
    - say: Make my "Swim" alarm repeat on Tuesdays and Saturdays only.
      which: {label: Swim}
      with: {repeat_days: [tuesday, saturday]}
    - say: Collection day has changed. My "Recycling" alarm should now ring on Wednesdays instead.
      which: {label: Recycling}
      with: {repeat_days: [wednesday]}
    - say: Switch the alarm labeled "Standup" to just Monday and Thursday.
      which: {label: Standup}
      with: {repeat_days: [monday, thursday]}
- id: amend-plan
  call: simple_note.add_content_to_note
  code: |
    note = apis.simple_note.search_notes(query=$title)[0]
    apis.simple_note.add_content_to_note(note_id=note["note_id"], append_or_prepend=$append_or_prepend, added_content=$added_content)
  wrong: {title: Citation style}
  variants:
    - say: My "Meeting agenda" note should open with a new line, "Welcome the interns".
      which: {title: Meeting agenda}
      with: {append_or_prepend: prepend, added_content: Welcome the interns}
    - say: Write "Then play one song" at the bottom of the note "Practice plan".
      which: {title: Practice plan}
      with: {append_or_prepend: append, added_content: Then play one song}
    - say: Find my note "Exam dates" and add "Algebra is in July" after what is there.
      which: {title: Exam dates}
      with: {append_or_prepend: append, added_content: Algebra is in July}
- id: project-milestone
  call: todoist.create_task
  code: |
    project = apis.todoist.show_projects(query=$project)[0]
    apis.todoist.create_task(project_id=project["project_id"], title=$title, due_date=$due_date)
  wrong: {project: Inbox}
  variants:
    - say: In my Todoist project Thesis, create the task "Submit chapter two", due July 3, 2023.
      with: {project: Thesis, title: Submit chapter two, due_date: "2023-07-03"}
    - say: I must "Order the tiles" by 29 May 2023. Add that task, with its due date, to Kitchen in Todoist.
      with: {project: Kitchen, title: Order the tiles, due_date: "2023-05-29"}
    - say: Give the Band project on Todoist a task called "Print posters" that is due on 6/16/2023.
      with: {project: Band, title: Print posters, due_date: "2023-06-16"}

# The official style: sign in, read the docs, page through results.
- id: total-received
  pages: venmo.show_transactions
  code: |
    amounts = [t["amount"] for t in found if t["sender"]["name"] == $name]
    apis.supervisor.complete_task(answer=sum(amounts))
  variants:
    - say: How many dollars have I received from Ken Ito on Venmo altogether?
      given: {name: Ken Ito}
      answer: 142
    - say: Total up all that Luis Prado has ever paid me through Venmo, and tell me the sum in dollars.
      given: {name: Luis Prado}
      answer: 173
    - say: Leaving aside what I sent her, how many dollars has Edith Snow sent me on Venmo?
      given: {name: Edith Snow}
      answer: 121
- id: mark-tagged
  call: simple_note.add_content_to_note
  pages: simple_note.search_notes
  code: |
    for note in [n for n in found if $tags in n["tags"]]:
        apis.simple_note.add_content_to_note(access_token=token, note_id=note["note_id"], append_or_prepend=$append_or_prepend, added_content=$added_content)
  variants:
    - say: Put the line "Confidential" at the top of every Simple Note note of mine that is tagged "work".
      which: {tags: work}
      with: {append_or_prepend: prepend, added_content: Confidential}
    - say: In Simple Note, end each of my notes tagged "study" with the line "Reviewed in May".
      which: {tags: study}
      with: {append_or_prepend: append, added_content: Reviewed in May}
    - say: All my notes with the tag "hobby" in Simple Note need a new first line, "On hold".
      which: {tags: hobby}
      with: {append_or_prepend: prepend, added_content: On hold}
