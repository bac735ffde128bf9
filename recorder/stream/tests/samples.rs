//! Samples survive the stream, and the sieve drops all that it may and nothing else.

use perf_regs_stream::sample::{Code, DROPPED, Decoder, Encoder, Shape};
use perf_regs_uapi::sample::{Layout, Sample, field};
use perf_regs_uapi::{Endian, UserAbi, arm64, mips};
use proptest::collection::vec;
use proptest::prelude::*;

const STACK: u64 = 0x7f00_0000;
const TEXT: (u64, u64) = (0x40_0000, 0x48_0000);

#[derive(Clone, Debug)]
struct Taken {
    tid: u32,
    time: u64,
    chain: Vec<u64>,
    registers: Vec<u64>,
    /// The block of vector registers, if there is one.
    vectors: Vec<u64>,
    sp: u64,
    stack: Vec<u64>,
    unfilled: usize,
}

/// Both ends of a stream.
struct Link {
    abi: &'static UserAbi,
    layout: Layout,
    code: Code,
    epoch: u32,
    encoder: Encoder,
    decoder: Decoder,
    /// The bytes that the last sample took.
    bytes: Vec<u8>,
}

impl Link {
    fn new(abi: &'static UserAbi, is_sieved: bool) -> Self {
        let first = field::IP | field::TID | field::TIME | field::PERIOD | field::CALLCHAIN;
        let layout = Layout {
            sample_type: first | field::REGS_USER | field::STACK_USER,
            regs_user: abi.registers.general,
            ..Layout::new(Endian::NATIVE)
        };
        let mut code = Code::default();
        code.add(TEXT.0, TEXT.1);
        let decoder = Decoder::new(abi.registers, Endian::NATIVE, is_sieved);
        Self {
            abi,
            layout,
            code,
            epoch: 1,
            encoder: Encoder::new(abi, is_sieved),
            decoder,
            bytes: vec![],
        }
    }

    fn shape(&self) -> Shape {
        Shape::new(&self.layout, self.abi.registers, 0).unwrap()
    }

    fn record(&self, taken: &Taken) -> Vec<u8> {
        let mut registers = taken.registers.clone();
        registers.resize(self.layout.regs_user.len(), 0);
        registers[self.abi.registers.sp as usize] = taken.sp;
        registers[self.abi.registers.pc as usize] = TEXT.0;
        let mut stack: Vec<u8> = match self.abi.register_size() {
            4 => taken.stack.iter().flat_map(|&word| (word as u32).to_ne_bytes()).collect(),
            _ => taken.stack.iter().flat_map(|word| word.to_ne_bytes()).collect(),
        };
        let filled = stack.len();
        stack.resize(filled.next_multiple_of(8) + 8 * taken.unfilled, 0);

        let task = bytemuck::cast([1, taken.tid]);
        let mut words = vec![0, TEXT.0, task, taken.time, 1000, taken.chain.len() as u64];
        let abi = self.abi.width.word() | if taken.vectors.is_empty() { 0 } else { 4 };
        words.extend(taken.chain.iter().chain(&[abi]).chain(&registers).chain(&taken.vectors));
        words.push(stack.len() as u64);
        words.extend(stack.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)));
        words.extend((!stack.is_empty()).then_some(filled as u64));
        words[0] = bytemuck::cast([9, bytemuck::cast::<_, u32>([2, 8 * words.len() as u16])]);
        words.iter().flat_map(|word| word.to_ne_bytes()).collect()
    }

    fn send(&mut self, taken: &Taken) -> Vec<u8> {
        let record = self.record(taken);
        let words: Vec<_> =
            record.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect();
        let shape = self.shape();
        self.bytes.clear();
        self.encoder
            .encode(&words, (0, &shape), (self.epoch, &self.code), &mut self.bytes)
            .unwrap();
        let mut input = &self.bytes[..];
        let decoded = self.decoder.decode(&mut input, &[shape]).unwrap().record.to_vec();
        assert!(input.is_empty());
        decoded
    }

    /// The stack that arrives.
    fn stack(&mut self, sp: u64, stack: &[u64]) -> Vec<u64> {
        let (chain, registers, stack) = (vec![], vec![], stack.to_vec());
        let record = self.send(&Taken {
            tid: 1,
            time: 0,
            chain,
            registers,
            vectors: vec![],
            sp,
            stack,
            unfilled: 0,
        });
        self.words(&record).split_off(self.layout.regs_user.len())
    }

    /// A record's registers, then the words of its stack.
    fn words(&self, record: &[u8]) -> Vec<u64> {
        let sample = Sample::parse(&record[8..], &self.layout).unwrap();
        let stack = sample.stack_user.unwrap().bytes.chunks(self.abi.register_size().into());
        let stack = stack.map(|bytes| match bytes.try_into() {
            Ok(half) => u32::from_ne_bytes(half).into(),
            Err(_) => u64::from_ne_bytes(bytes.try_into().unwrap()),
        });
        sample.regs_user.unwrap().iter().map(|(_, value)| value).chain(stack).collect()
    }
}

fn word() -> impl Strategy<Value = u64> {
    prop_oneof![0..3u64, TEXT.0..TEXT.0 + 8, STACK - 64..STACK + 4096, 0..1u64 << 31, Just(DROPPED)]
}

fn samples(word: fn() -> BoxedStrategy<u64>, alignment: u64) -> impl Strategy<Value = Vec<Taken>> {
    let place = (0..200u32, any::<u64>(), 0..3u64, 0..2048 / alignment, 0..3usize);
    let taken = (place, vec(word(), 0..3), vec(word(), 32), vec(word(), 0..300)).prop_map(
        move |((tid, time, far, near, unfilled), chain, registers, stack)| {
            let sp = STACK + (far << 18) + near * alignment;
            // Some have a block of vectors, made of their call chain's words.
            let counts = [chain.len() as u64 / 2, 2, chain.len() as u64 % 2, 1];
            let vectors = if time % 3 == 0 { [&counts, &chain[..]].concat() } else { vec![] };
            Taken { tid, time, chain, registers, vectors, sp, stack, unfilled }
        },
    );
    vec(taken, 1..8)
}

const ABIS: [&UserAbi; 2] = [&mips::O32_ABI, &arm64::AARCH64_ABI];

proptest! {
    #![proptest_config(ProptestConfig::with_cases(12))]

    #[test]
    fn whole_samples_arrive_byte_for_byte(all in samples(|| prop_oneof![word(), any::<u64>()].boxed(), 1)) {
        for abi in ABIS {
            let mut link = Link::new(abi, false);
            for taken in &all {
                prop_assert_eq!(link.send(taken), link.record(taken));
            }
        }
    }

    #[test]
    fn a_sieved_word_is_true_or_marked(all in samples(|| word().boxed(), 8)) {
        for abi in ABIS {
            let mut link = Link::new(abi, true);
            for taken in &all {
                let arrived = link.send(taken);
                for (got, word) in link.words(&arrived).into_iter().zip(link.words(&link.record(taken))) {
                    let is_frame = word.abs_diff(STACK) < 1 << 20 && word % 4 == 0;
                    let is_needed = word == 0 || is_frame || (TEXT.0..=TEXT.1).contains(&word);
                    prop_assert!(got == word || (got == DROPPED && !is_needed), "{word:#x}: {got:#x}");
                }
            }
        }
    }

    #[test]
    fn no_damage_makes_the_decoder_panic(all in samples(|| word().boxed(), 1), damage in vec(any::<(u8, u8)>(), 1..4)) {
        for abi in ABIS {
            let (mut link, mut decoder) = (Link::new(abi, true), Link::new(abi, true).decoder);
            for taken in &all {
                link.send(taken);
                for &(at, byte) in &damage {
                    let at = usize::from(at) % link.bytes.len();
                    link.bytes[at] = byte;
                }
                if let Ok(decoded) = decoder.decode(&mut &link.bytes[..], &[link.shape()]) {
                    prop_assert!(decoded.record.len().is_multiple_of(8));
                }
            }
        }
    }
}

#[test]
fn text_and_keys_stay_behind() {
    let secrets = [u64::from_le_bytes(*b"password"), 0x9e37_79b9_3f4a_7c15, u64::from(b'x')];
    for abi in ABIS {
        assert_eq!(Link::new(abi, true).stack(STACK, &secrets), [DROPPED; 3]);
    }
}

#[test]
fn a_signed_return_address_and_a_saved_vg_are_kept_on_arm64() {
    let words = [0x005a_0000_0000_0000 | TEXT.0, 32];
    assert_eq!(Link::new(&arm64::AARCH64_ABI, true).stack(STACK, &words), words);
    assert_eq!(Link::new(&mips::N64_ABI, true).stack(STACK, &words), [DROPPED; 2]);
}

#[test]
fn an_unchanged_word_is_sent_once_it_points_at_code() {
    let mut link = Link::new(&mips::O32_ABI, true);
    assert_eq!(link.stack(STACK, &[0x2000_0010]), [DROPPED]);
    link.code.add(0x2000_0000, 0x2000_1000);
    link.epoch += 1;
    assert_eq!(link.stack(STACK, &[0x2000_0010]), [0x2000_0010]);
}

#[test]
fn a_stack_that_has_not_changed_takes_no_bytes() {
    let mut link = Link::new(&arm64::AARCH64_ABI, true);
    let stack: Vec<_> = (0..4000).map(|frame| TEXT.0 + 4 * frame).collect();
    link.stack(STACK, &stack);
    assert_eq!(link.stack(STACK + 80, &stack[10..]), stack[10..]);
    assert!(link.bytes.len() < 12, "{:?}", link.bytes);
}
