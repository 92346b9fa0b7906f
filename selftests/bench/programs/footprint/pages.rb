# SPDX-License-Identifier: MIT
# An application server: worker threads render pages from JSON, and some pages are cached.
require "erb"
require "json"
require "zlib"

TEMPLATE = ERB.new(<<~HTML)
  <h1>Topic <%= number %></h1>
  <% posts.each do |post| %><h2><%= post["author"] %></h2><p><%= post["text"] %></p><% end %>
HTML
TEMPLATE.def_method(Object, "render_page(number, posts)")

def fetch_posts(number)
  generator = Random.new(number)
  posts = Array.new(generator.rand(2..30)) do
    { author: "user#{generator.rand(10_000)}", text: "lorem ipsum " * generator.rand(2..120) }
  end
  JSON.generate(posts)
end

requests = Queue.new
responses = Queue.new
8.times do
  Thread.new do
    while (number = requests.pop)
      responses << [number, render_page(number, JSON.parse(fetch_posts(number)))]
      Thread.pass
    end
  end.abort_on_exception = true
end

cache = {}
checksum = 0
next_number = 0
[1500, 4000, 1000, 300, 300, 300].each do |request_count|
  sleep 0.05
  request_count.times { requests << (next_number += 1) }
  Array.new(request_count) { responses.pop }.each do |number, page|
    checksum ^= Zlib.crc32(page)
    cache[number] = page if (number % 25).zero?
  end
end
puts "#{cache.size} #{checksum}"
$stdout.flush
$stdin.read
